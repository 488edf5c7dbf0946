// Between tensors and lanes.
#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "cpu/narrow.h"
#include "cpu/strided.h"
#include "cpu/tile.h"

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_memory.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Lane = std::conditional_t<std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>, int64_t, float>;
// As bytes, bools convert in vectors.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename T>
HWY_INLINE void* load_stretches(std::byte* data, std::span<const Run> runs, int64_t first, int64_t count, void* spare) {
  const hn::ScalableTag<Lane<T>> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  void* lanes = spare;
  auto* next = static_cast<Lane<T>*>(spare);
  const int64_t stride = runs[0].stride;
  for_each_stretch(runs, first, count, [&](int64_t offset, int64_t length) HWY_ATTR {
    Stored<T>* const in = reinterpret_cast<Stored<T>*>(data) + offset;
    Lane<T>* const out = std::exchange(next, next + length);
    if (std::is_same_v<T, Lane<T>> && stride == 1 && length == count) {
      lanes = in;
    } else if (stride == 0) {
      const auto repeated = hn::Set(d, static_cast<Lane<T>>(*in));
#pragma GCC unroll 1
      for (int64_t i = 0; i < length; i += 4 * kLanes) {
        for (int64_t v = 0; v < 4; ++v) hn::StoreU(repeated, d, out + i + (v * kLanes));
      }
    } else if (stride == 1) {
      for (int64_t i = 0; i < length; ++i) out[i] = static_cast<Lane<T>>(in[i]);
    } else {
      for (int64_t i = 0; i < length; ++i) out[i] = static_cast<Lane<T>>(in[i * stride]);
    }
  });
  return lanes;
}

// Where a few lanes repeat along a broadcast axis, as an image's statistics do over its pixels, they are read once
// and then doubled.
template <typename T>
void* load(std::byte* data, std::span<const Run> runs, int64_t first, int64_t count, void* spare) {
  constexpr int64_t kLongestPeriod = kTileLength / 4;
  constexpr int64_t kFewestRepeats = 8;
  int64_t period = runs[0].length;
  size_t axis = 1;
  for (; axis < runs.size() && runs[axis].stride != 0; ++axis) period *= runs[axis].length;
  if (axis == runs.size() || period > kLongestPeriod || runs[axis].length < kFewestRepeats)
    return load_stretches<T>(data, runs, first, count, spare);
  const int64_t slab = period * runs[axis].length;
  auto* out = static_cast<Lane<T>*>(spare);
  for (int64_t within = first - (quick_quotient(first, slab) * slab); count > 0; within = 0) {
    const int64_t length = std::min(count, slab - within);
    int64_t made = std::min(length, period);
    if (const void* lanes = load_stretches<T>(data, runs, first, made, out); lanes != out)
      std::copy_n(static_cast<const Lane<T>*>(lanes), made, out);
    for (; made < length; made *= 2) std::copy_n(out, std::min(made, length - made), out + made);
    out += length;
    first += length;
    count -= length;
  }
  return spare;
}

template <typename T>
void store(std::byte* data, const void* lanes, int64_t count) {
  auto* const out = reinterpret_cast<Stored<T>*>(data);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(static_cast<const Lane<T>*>(lanes)[i]);
}

LoadFunction find_narrow_load_function() { return load<BFloat16>; }

LoadFunction find_load_function(DType dtype) {
  return with_type(dtype, []<typename T>(T) -> LoadFunction { return load<T>; });
}

StoreFunction find_store_function(DType dtype) {
  return with_type(dtype, []<typename T>(T) -> StoreFunction { return store<T>; });
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_load_function);
HWY_EXPORT(find_store_function);
HWY_EXPORT(find_narrow_load_function);

LoadFunction load_function(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_load_function)(dtype); }

StoreFunction store_function(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_store_function)(dtype); }

LoadFunction narrow_load_function() { return HWY_DYNAMIC_DISPATCH(find_narrow_load_function)(); }

StoreFunction narrow_store_function() {
  return [](std::byte* data, const void* lanes, int64_t count) {
    convert(static_cast<const float*>(lanes), count, reinterpret_cast<BFloat16*>(data));
  };
}

TileFunction widening_function() {
  return [](void* out, const Tile* operands, size_t count) {
    convert(static_cast<const BFloat16*>(operands[0].lanes), count, static_cast<float*>(out));
  };
}

TileFunction narrowing_function() {
  return [](void* out, const Tile* operands, size_t count) {
    convert(static_cast<const float*>(operands[0].lanes), count, static_cast<BFloat16*>(out));
  };
}

TileFunction rounding_function() {
  return [](void* out, const Tile* operands, size_t count) {
    std::array<BFloat16, kTileLength> halves;
    convert(static_cast<const float*>(operands[0].lanes), count, halves.data());
    convert(halves.data(), count, static_cast<float*>(out));
  };
}

}  // namespace bivy::cpu
#endif
