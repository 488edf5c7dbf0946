bivy_room(models PUBLIC bivy_exec bivy_features PRIVATE bivy_cpu bivy_nn TEST bivy_cpu bivy_nn)
