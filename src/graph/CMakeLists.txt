bivy_room(graph PUBLIC bivy_base)
