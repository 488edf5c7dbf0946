bivy_room(nn PUBLIC bivy_graph)
