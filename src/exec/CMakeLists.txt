find_package(hwy REQUIRED)
bivy_room(exec PUBLIC bivy_compile bivy_net TEST bivy_cpu bivy_nn hwy::hwy)
