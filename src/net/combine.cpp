#include "net/combine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/bfloat16.h"
#include "base/error.h"

namespace bivy::net {
namespace {

template <typename T>
T sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Wrapping = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  } else {
    return a + b;
  }
}

template <typename T>
T larger(T a, T b) {
  const T plain = a > b ? a : b;  // This is b if either is NaN.
  return std::isnan(a) ? a : plain;
}

template <typename T, T (*Operation)(T, T)>
void combine(const std::byte* left, const std::byte* right, std::byte* out, size_t bytes) {
  const auto* a = reinterpret_cast<const T*>(left);
  const auto* b = reinterpret_cast<const T*>(right);
  auto* result = reinterpret_cast<T*>(out);
  const size_t count = bytes / sizeof(T);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) result[i] = Operation(a[i], b[i]);
}

uint16_t narrow_sum(uint16_t a, uint16_t b) {
  return BFloat16(static_cast<float>(std::bit_cast<BFloat16>(a)) + static_cast<float>(std::bit_cast<BFloat16>(b))).bits;
}

// By way of a copy, because what it reads and what it writes overlap.
constexpr size_t kStretch = 1024;
template <typename From, typename To>
void convert_stretch(std::span<std::byte> data, size_t first) {
  const size_t count = std::min(kStretch, (data.size() / sizeof(float)) - first);
  std::array<From, kStretch> from{};
  std::array<To, kStretch> to;
  std::memcpy(from.data(), &data[first * sizeof(From)], count * sizeof(From));
  for (size_t i = 0; i < kStretch; ++i) to[i] = static_cast<To>(from[i]);
  std::memcpy(&data[first * sizeof(To)], to.data(), count * sizeof(To));
}

}  // namespace

std::span<std::byte> narrow_in_place(std::span<std::byte> floats) {
  for (size_t first = 0; first * sizeof(float) < floats.size(); first += kStretch) {
    convert_stretch<float, BFloat16>(floats, first);
  }
  return floats.first(floats.size() / 2);
}

void widen_in_place(std::span<std::byte> floats) {
  for (size_t stretch = ((floats.size() / sizeof(float)) + kStretch - 1) / kStretch; stretch-- > 0;) {
    convert_stretch<BFloat16, float>(floats, stretch * kStretch);
  }
}

Combine combiner(DType dtype, Reduction reduction) {
  if (reduction == Reduction::NarrowSum) {
    BIVY_CHECK(dtype == DType::Float32);
    return combine<uint16_t, narrow_sum>;
  }
  BIVY_CHECK(dtype != DType::Bool || reduction == Reduction::Max);
  return with_type(dtype, [&]<typename Element>(Element) -> Combine {
    using T = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    return reduction == Reduction::Sum ? combine<T, sum<T>> : combine<T, larger<T>>;
  });
}

}  // namespace bivy::net
