find_package(dnnl REQUIRED)
add_executable(bench_step EXCLUDE_FROM_ALL step.cpp floor.cpp)
target_link_libraries(bench_step PRIVATE bivy_exec bivy_cpu bivy_nn DNNL::dnnl)
add_custom_target(benchmarks DEPENDS bench_step)
