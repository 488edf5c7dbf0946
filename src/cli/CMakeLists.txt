find_package(CLI11 REQUIRED)
bivy_room(cli PUBLIC bivy_train CLI11::CLI11)
