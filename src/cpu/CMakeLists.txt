find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
bivy_room(cpu PUBLIC bivy_compile PRIVATE DNNL::dnnl hwy::hwy Eigen3::Eigen)

# Targets that would add build time and no instruction that we use. SVE's vectors cannot be kept in arrays.
set(unused_targets "HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV")
# Under the sanitizers Highway's dispatch is not inlined, so every file must have the same targets.
if(BIVY_SANITIZE)
  set(unused_with_bfloat16 0)
  set(unused_without_bfloat16 0)
else()
  set(unused_with_bfloat16 HWY_SSE4)
  set(unused_without_bfloat16 HWY_AVX3_ZEN4)
endif()
set_source_files_properties(panels.cpp narrow.cpp winograd.cpp PROPERTIES
                            COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets}|${unused_with_bfloat16})")
set_source_files_properties(tile.cpp tile_fold.cpp tile_memory.cpp channel_sums.cpp bag_sums.cpp PROPERTIES
                            COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(${unused_targets}|${unused_without_bfloat16})")
# Xbyak's names and Highway's macros stay out of the other files.
set_source_files_properties(tile_code.cpp tile_trace.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# A value that one loop stores and another makes again must come out the same.
set_source_files_properties(tile.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
bivy_hot(tile.cpp tile_memory.cpp indexing.cpp row_update.cpp joining.cpp convolution_winograd.cpp
         convolution_winograd_weight.cpp)
