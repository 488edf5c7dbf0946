#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/random.h"
#include "graph/node.h"

// What each elementwise primitive means, for one element.
namespace bivy::testing::reference {

/// Holds every double and every int64 exactly.
using Number = long double;

/// Integer overflow wraps.
inline Number wrapped(uint64_t bits, DType dtype) {
  return dtype == DType::Int32 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
}

inline uint64_t bits_of(Number whole) { return static_cast<int64_t>(whole); }

inline Number lowest(DType dtype) {
  if (dtype == DType::Float32) return -INFINITY;
  return dtype == DType::Bool ? 0 : dtype == DType::Int32 ? INT32_MIN : INT64_MIN;
}

inline Number converted(Number x, DType from, DType to) {
  if (to == DType::Bool) return x != 0 ? 1 : 0;
  if (to == DType::Float32) return x;
  if (from != DType::Float32) return wrapped(bits_of(x), to);
  return std::isnan(x) ? 0 : std::clamp(std::trunc(x), lowest(to), -lowest(to) - 1);
}

inline double real_arithmetic(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Relu: return a <= 0 ? 0 : a;
    case Op::Floor: return std::floor(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Erf: return std::erf(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Atan: return std::atan(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    default: throw InternalError("the reference lacks op {}.", static_cast<int>(op));
  }
  // clang-format on
}

inline uint64_t whole_arithmetic(Op op, uint64_t a, uint64_t b) {
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return static_cast<int64_t>(a) < 0 ? -a : a;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    default: throw InternalError("the reference lacks op {} on integers.", static_cast<int>(op));
  }
  // clang-format on
}

/// `from` is the type of the first operand, and `to` that of the result.
inline Number element(Op op, DType from, DType to, Number a, Number b = 0, Number c = 0) {
  // clang-format off
  switch (op) {
    case Op::Cast: return converted(a, from, to);
    case Op::StopGradient: return a;
    case Op::Maximum: return std::isnan(a) || a > b ? a : b;
    case Op::Minimum: return std::isnan(a) || a < b ? a : b;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    case Op::Quotient: return b == 0 ? 0 : b == -1 ? wrapped(-bits_of(a), to) : static_cast<int64_t>(a) / static_cast<int64_t>(b);  // NOLINT(bugprone-integer-division): it is the op
    case Op::Random: return random_float(bits_of(b), bits_of(a));
    case Op::Select: return a != 0 ? b : c;
    default: break;
  }
  // clang-format on
  if (is_integer(to)) return wrapped(whole_arithmetic(op, bits_of(a), bits_of(b)), to);
  return real_arithmetic(op, static_cast<double>(a), static_cast<double>(b));
}

}  // namespace bivy::testing::reference
