bivy_room(params PUBLIC bivy_exec bivy_keyed bivy_net bivy_nn PRIVATE bivy_data TEST bivy_cpu)
