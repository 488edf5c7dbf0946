find_package(gRPC CONFIG REQUIRED)
bivy_room(cluster PUBLIC bivy_net PRIVATE gRPC::grpc++)
