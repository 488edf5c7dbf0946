find_package(OpenSSL REQUIRED)
find_package(ucx REQUIRED)
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
bivy_room(net PUBLIC bivy_base PRIVATE OpenSSL::Crypto ucx::ucp ucx::ucs)
target_include_directories(bivy_net SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
# Honours `omp simd` without linking OpenMP.
set_source_files_properties(combine.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
