#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace bivy {

enum class DType : uint8_t { Bool, Int32, Int64, Float32 };

std::string_view name_of(DType dtype);
DType dtype_named(std::string_view name);

constexpr bool is_integer(DType dtype) { return dtype == DType::Int32 || dtype == DType::Int64; }

/// Calls `body` with a zero of the C++ type that stores `dtype`.
template <typename Body>
constexpr decltype(auto) with_type(DType dtype, Body&& body) {
  if (dtype == DType::Bool) return body(bool{});
  if (dtype == DType::Int32) return body(int32_t{});
  if (dtype == DType::Int64) return body(int64_t{});
  return body(float{});
}

constexpr size_t size_of(DType dtype) {
  return with_type(dtype, [](auto zero) { return sizeof(zero); });
}

template <typename T>
constexpr DType dtype_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<Plain, int32_t>) {
    return DType::Int32;
  } else if constexpr (std::is_same_v<Plain, int64_t>) {
    return DType::Int64;
  } else {
    static_assert(std::is_same_v<Plain, float>, "no tensor holds this type");
    return DType::Float32;
  }
}

}  // namespace bivy
