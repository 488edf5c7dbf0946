# The library that Python loads. It must share nothing with the process around it, where torch and pyarrow bring their
# own C++ libraries, so it carries its own and exports only its C functions.
add_library(bivy_python MODULE EXCLUDE_FROM_ALL call.cpp fmt.cpp functions.cpp library.cpp)
target_link_libraries(bivy_python PRIVATE bivy_nn)
target_link_options(bivy_python PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--as-needed,--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(bivy_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib SKIP_BUILD_RPATH ON
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
