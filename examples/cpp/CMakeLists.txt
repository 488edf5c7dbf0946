# cmake -S examples/cpp -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.20)
project(bivy_examples CXX)

find_package(bivy REQUIRED)

foreach(example fit_line train_table)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE bivy::bivy)
endforeach()
