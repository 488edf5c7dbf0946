find_package(hwy REQUIRED)
bivy_room(exec PUBLIC bivy_compile bivy_net TEST bivy_cpu bivy_nn bivy_xla hwy::hwy)

# The tests go through Highway's instruction sets by themselves, but oneDNN's is fixed when a process starts.
if(TARGET exec_test AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME exec_sse41 COMMAND exec_test --gtest_brief=1 --gtest_filter=Matmul.*:Convolution.*:Training.*)
  set_tests_properties(exec_sse41 PROPERTIES TIMEOUT 1800 ENVIRONMENT ONEDNN_MAX_CPU_ISA=SSE41)
endif()
