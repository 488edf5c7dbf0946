// Folds, running sums and orders.
#include <limits>

#include "nn/arrays.h"
#include "nn/axes.h"

namespace bivy::ops {
namespace {

// Turns the order of the values around, and is its own inverse. Negating an integer would not, for the lowest one.
Value mirrored(const Value& x) {
  if (x.dtype() == DType::Bool) return logical_not(x);
  return is_integer(x.dtype()) ? -1 - x : -x;
}

// Only multiplies, so that the gradient is right where an element is zero.
Value product_by_halves(const Value& x, int64_t axis, int64_t length) {
  if (length == 1) return x;
  if (length == 0) return sum(x, {axis}, true) + 1;
  const int64_t half = length / 2;
  const Value paired = product_by_halves(slice(x, axis, 0, half) * slice(x, axis, half, half), axis, half);
  return length % 2 == 0 ? paired : paired * slice(x, axis, length - 1, 1);
}

// For a length that is not known yet. A lone zero stays a factor, so that it has a gradient.
Value product_by_logarithms(const Value& x, int64_t axis) {
  axes::require(x.dtype() == DType::Float32, "prod", "along a named length it needs float32", {x});
  const auto total = [&](const Value& terms) { return sum(terms, {axis}, true); };
  const auto count = [&](const Value& holds) { return total(cast(holds, DType::Int64)); };
  const Value zero = equal(x, 0);
  const Value size = exp(total(log(abs(where(zero, 1, x)))));
  const Value negative = equal(fmod(count(x < 0), x.graph().scalar(2, DType::Int64)), 1);
  const Value zeros = count(zero);
  return where(negative, -size, size) * where(equal(zeros, 0), 1, where(equal(zeros, 1), total(where(zero, x, 0)), 0));
}

Value first_largest(std::string_view op, const Value& x, int64_t axis, bool keep_axis) {
  axis = axes::resolve(op, x, axis);
  axes::require(x.shape()[axis] != 0, op, "the axis must not be empty", {x});
  Value wins = equal(x, max(x, {axis}, true));
  if (x.dtype() == DType::Float32) wins = logical_or(wins, is_nan(x));
  const Value positions = axes::along(iota(x.graph(), x.shape()[axis]), axis, x.rank());
  return -max(where(wins, -positions, -0x1p62), {axis}, keep_axis);
}

// x moved `shift` places along `axis`, with zeros coming in.
Value shifted(const Value& x, int64_t axis, int64_t shift) {
  const Dim& length = x.shape()[axis];
  if (length.fixed()) return pad(slice(x, axis, 0, length - shift), axis, shift, 0);
  const Value sources = iota(x.graph(), length) - static_cast<double>(shift);
  return where(axes::along(sources < 0, axis, x.rank()), 0, take(x, maximum(sources, 0), axis));
}

}  // namespace

Value min(const Value& x, const Extents& axes, bool keep_axes) { return mirrored(max(mirrored(x), axes, keep_axes)); }

Value prod(const Value& x, const Extents& axes, bool keep_axes) {
  axes::require(x.dtype() != DType::Bool, "prod", "it needs numbers", {x});
  Value result = x;
  for (int64_t axis : axes) {
    axis = axes::resolve("prod", x, axis);
    const std::optional<int64_t> length = result.shape()[axis].fixed();
    result = length ? product_by_halves(result, axis, *length) : product_by_logarithms(result, axis);
  }
  return keep_axes ? result : axes::without(result, axes);
}

Value log_sum_exp(const Value& x, const Extents& axes, bool keep_axes) {
  axes::require(x.dtype() == DType::Float32, "log_sum_exp", "it needs float32", {x});
  const Value largest = stop_gradient(max(x, axes, true));
  const Value shift = where(abs(largest) < std::numeric_limits<double>::infinity(), largest, 0);
  const Value result = log(sum(exp(x - shift), axes, true)) + shift;
  return keep_axes ? result : axes::without(result, axes);
}

Value argmax(const Value& x, int64_t axis, bool keep_axis) { return first_largest("argmax", x, axis, keep_axis); }

Value argmin(const Value& x, int64_t axis, bool keep_axis) {
  return first_largest("argmin", mirrored(x), axis, keep_axis);
}

Value cumsum(const Value& x, int64_t axis) {
  axes::require(x.dtype() != DType::Bool, "cumsum", "it needs numbers", {x});
  axis = axes::resolve("cumsum", x, axis);
  const int64_t longest = x.shape()[axis].fixed().value_or(int64_t{1} << 32);
  Value sums = x;
  for (int bit = 0; bit < 63 && (int64_t{1} << bit) < longest; ++bit) {
    sums = sums + shifted(sums, axis, int64_t{1} << bit);
  }
  return sums;
}

Value sort_order(const Value& x, int64_t axis, bool descending) {
  const Value rows = swap_axes(x, axes::resolve("sort_order", x, axis), -1);
  if (!descending) return swap_axes(argsort(rows), axis, -1);
  // The rising order of the flipped rows, read backwards, keeps equal elements in order and has NaN first.
  const Value last = axes::length(x.graph(), rows.shape().back()) - 1;
  return swap_axes(last - flip(argsort(flip(rows, -1)), -1), axis, -1);
}

}  // namespace bivy::ops
