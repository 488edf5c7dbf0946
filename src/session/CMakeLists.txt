bivy_room(session PUBLIC bivy_graph PRIVATE bivy_cluster bivy_cpu bivy_exec bivy_launch TEST bivy_cluster bivy_compile bivy_nn)
bivy_light(cluster.cpp cluster_spec.cpp letter.cpp placer.cpp remote.cpp segments.cpp server.cpp tasks.cpp)
