#include "cpu/narrow.h"

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/narrow.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "cpu/narrow-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

void round_floats(const float* from, int64_t count, BFloat16* to) {
  int64_t i = 0;
  for (; i + (2 * kLanes) <= count; i += 2 * kLanes) {
    store_floats(Tag(), load_floats(Tag(), from + i), load_floats(Tag(), from + i + kLanes), to + i);
  }
  for (; i < count; ++i) to[i] = BFloat16(from[i]);
}

void widen_floats(const BFloat16* from, int64_t count, float* to) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) store_floats(Tag(), load_floats(Tag(), from + i), to + i);
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(round_floats);
HWY_EXPORT(widen_floats);

void convert(const float* from, int64_t count, BFloat16* to) { HWY_DYNAMIC_DISPATCH(round_floats)(from, count, to); }

void convert(const BFloat16* from, int64_t count, float* to) { HWY_DYNAMIC_DISPATCH(widen_floats)(from, count, to); }

}  // namespace bivy::cpu
#endif
