find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
bivy_room(cpu PUBLIC bivy_compile PRIVATE DNNL::dnnl hwy::hwy)

# Targets that would add build time and no instruction that the tile functions use.
set(unused_targets "HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2")
set_source_files_properties(tile.cpp PROPERTIES COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets})")
if(NOT BIVY_SANITIZE)
  set_source_files_properties(tile.cpp strided.cpp indexing.cpp convolution_unfolding.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()
