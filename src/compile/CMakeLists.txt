bivy_room(compile PUBLIC bivy_graph)
