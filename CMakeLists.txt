cmake_minimum_required(VERSION 3.25)
project(bivy VERSION 0.1.0 LANGUAGES C CXX)

option(BIVY_TESTS "Build the unit tests and benchmarks" ON)
option(BIVY_WERROR "Treat warnings as errors" OFF)
set(BIVY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

# Before any other package. They disagree on this, and a second run of CMake would then change the flags of every file.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

include(cmake/settings.cmake)
include(cmake/rooms.cmake)

# Bottom row first: see docs/architecture.md.
foreach(room base graph nn compile onnx_builder cpu xla net data exec cluster keyed params features launch models onnx serve
             session train cli api)
  add_subdirectory(src/${room})
endforeach()
add_subdirectory(python/native)

add_subdirectory(cmake/package)

if(BIVY_TESTS)
  add_subdirectory(bench)
  add_subdirectory(tests/extending)
  add_subdirectory(tests/fuzz)
endif()
