bivy_room(cluster PUBLIC bivy_net)
