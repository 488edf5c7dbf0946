#include "net/combine.h"

#include <cmath>
#include <cstdint>
#include <type_traits>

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

}  // namespace

Combine combiner(DType dtype, Reduction reduction) {
  BIVY_CHECK(dtype != DType::Bool || reduction == Reduction::Max);
  return with_type(dtype, [&]<typename Element>(Element) -> Combine {
    using T = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    return reduction == Reduction::Sum ? combine<T, sum<T>> : combine<T, larger<T>>;
  });
}

}  // namespace bivy::net
