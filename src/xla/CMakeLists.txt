bivy_room(xla PUBLIC bivy_compile PRIVATE ${CMAKE_DL_LIBS})
