bivy_room(session PUBLIC bivy_graph PRIVATE bivy_cpu bivy_exec TEST bivy_nn)
