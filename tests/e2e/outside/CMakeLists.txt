cmake_minimum_required(VERSION 3.20)
project(outside CXX)

# A user's own headers may have the names of Bivy's, or of those that Bivy was built with.
foreach(header base/error.h graph/graph.h fmt/base.h)
  file(WRITE ${PROJECT_BINARY_DIR}/own/${header} "#error Bivy included the user's ${header}\n")
endforeach()
include_directories(${PROJECT_BINARY_DIR}/own)
add_compile_options(-Wall -Wextra -Wshadow -Werror)

find_package(bivy 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE bivy::bivy)

add_subdirectory(${EXAMPLES} examples)
