bivy_room(session PUBLIC bivy_graph PRIVATE bivy_cluster bivy_cpu bivy_exec bivy_launch bivy_xla TEST bivy_cluster bivy_compile bivy_nn)
