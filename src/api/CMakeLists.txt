bivy_room(api PUBLIC bivy_nn bivy_session PRIVATE bivy_launch bivy_net ${CMAKE_DL_LIBS})
target_include_directories(bivy_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
