find_package(Arrow REQUIRED)
find_package(OpenSSL REQUIRED)
bivy_room(serve PUBLIC bivy_models PRIVATE bivy_cpu bivy_net Arrow::arrow_shared OpenSSL::SSL TEST bivy_cpu)
