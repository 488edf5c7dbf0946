bivy_room(launch PUBLIC bivy_base PRIVATE bivy_net)
