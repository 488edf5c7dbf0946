// Logic, rounding and division.
#include <limits>

#include "nn/arrays.h"

namespace bivy::ops {
namespace {

bool is_float(const Value& x) { return x.dtype() == DType::Float32; }

Value truth(const Value& x) { return x.dtype() == DType::Bool ? x : not_equal(x, 0); }

// Two numbers of 12 bits that add up to x. Products of such halves are exact.
std::pair<Value, Value> halves(const Value& x) {
  const Value scaled = x * 4097;
  const Value high = scaled - (scaled - x);
  return {high, x - high};
}

// a - q * b without rounding, for q = trunc(a / b). Dekker's product gives what rounding took from q * b.
Value reduce_once(const Value& a, const Value& b) {
  const Value q = trunc(a / b);
  const Value product = q * b;
  const auto [q_high, q_low] = halves(q);
  const auto [b_high, b_low] = halves(b);
  const Value lost = q_high * b_high - product + q_high * b_low + q_low * b_high + q_low * b_low;
  return where(equal(q, 0), a, a - product - stop_gradient(lost));
}

Value signs_differ(const Value& rest, const Value& other) { return logical_and(rest, not_equal(rest < 0, other < 0)); }

}  // namespace

Value logical_not(const Value& x) { return equal(x, 0); }

Value logical_and(const Value& a, const Value& b) { return minimum(truth(a), truth(b)); }

Value logical_or(const Value& a, const Value& b) { return maximum(truth(a), truth(b)); }

Value not_equal(const Operand& a, const Operand& b) { return logical_not(equal(a, b)); }

Value is_nan(const Value& x) { return not_equal(x, x); }

Value sign(const Value& x) { return x.dtype() == DType::Bool ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }

Value ceil(const Value& x) { return is_float(x) ? -floor(-x) : x; }

Value trunc(const Value& x) { return is_float(x) ? where(x < 0, ceil(x), floor(x)) : x; }

Value round(const Value& x) {
  if (!is_float(x)) return x;
  const Value below = floor(x);
  const Value odd = floor(below * 0.5) * 2 < below;
  return where(where(odd, x - below >= 0.5, x - below > 0.5), below + 1, below);
}

Value fmod(const Value& a, const Value& b) {
  if (!is_float(a)) return where(equal(b, 0), 0, a - quotient(a, b) * b);
  // A float32 quotient holds 24 bits, so each round takes that many off. What is left may have overshot zero.
  const Value rest = reduce_once(reduce_once(reduce_once(a, b), b), b);
  const Value signed_rest = where(signs_differ(rest, a), rest + where(not_equal(a < 0, b < 0), -b, b), rest);
  return where(abs(rest) < abs(b), signed_rest, std::numeric_limits<double>::quiet_NaN());
}

Value remainder(const Value& a, const Value& b) {
  const Value rest = fmod(a, b);
  return where(signs_differ(rest, b), rest + b, rest);
}

Value floor_divide(const Value& a, const Value& b) {
  const Value rest = fmod(a, b);
  const Value borrow = cast(signs_differ(rest, b), a.dtype());
  if (!is_float(a)) return quotient(a, b) - borrow;
  const Value finite = abs(a) < std::numeric_limits<double>::infinity();
  return where(logical_or(equal(b, 0), logical_and(finite, is_nan(rest))), floor(a / b),
               round((a - rest) / b) - borrow);
}

}  // namespace bivy::ops
