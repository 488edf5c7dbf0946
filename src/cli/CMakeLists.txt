find_package(CLI11 REQUIRED)
bivy_room(cli PUBLIC bivy_serve bivy_session bivy_train CLI11::CLI11 PRIVATE bivy_launch bivy_net bivy_onnx bivy_xla)

add_executable(bivy main.cpp)
target_link_libraries(bivy PRIVATE bivy_cli)
