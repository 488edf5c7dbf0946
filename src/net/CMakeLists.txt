find_package(OpenSSL REQUIRED)
find_package(gRPC CONFIG REQUIRED)
# Only the headers: UCX is loaded at run time, from the same library path as everything else.
find_path(UCX_INCLUDE_DIR ucp/api/ucp.h REQUIRED)
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
bivy_room(net PUBLIC bivy_base PRIVATE gRPC::grpc++ OpenSSL::Crypto ${CMAKE_DL_LIBS})
target_include_directories(bivy_net SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${UCX_INCLUDE_DIR})
# Honours `omp simd` without linking OpenMP.
set_source_files_properties(combine.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
bivy_hot(combine.cpp)
