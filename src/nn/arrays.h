#pragma once

#include <string_view>
#include <vector>

#include "graph/ops.h"

// What NumPy offers, composed from the primitives. A negative axis counts from the last.
namespace bivy::ops {

Value logical_not(const Value& x);
Value logical_and(const Value& a, const Value& b);
Value logical_or(const Value& a, const Value& b);
Value not_equal(const Operand& a, const Operand& b);
Value is_nan(const Value& x);
/// NaN gives 0, as in PyTorch.
Value sign(const Value& x);
Value ceil(const Value& x);
Value trunc(const Value& x);
/// Halves go to the even neighbour.
Value round(const Value& x);
Value floor_divide(const Value& a, const Value& b);
/// With the sign of `b`, as in Python.
Value remainder(const Value& a, const Value& b);
/// With the sign of `a`, as in C. Both are exact. Of floats they may be NaN beyond a quotient of 2^70 or a divisor of
/// 2^115.
Value fmod(const Value& a, const Value& b);

Value min(const Value& x, const Extents& axes, bool keep_axes = false);
Value prod(const Value& x, const Extents& axes, bool keep_axes = false);
Value log_sum_exp(const Value& x, const Extents& axes, bool keep_axes = false);
/// As int64. Of equal elements, the first.
Value argmax(const Value& x, int64_t axis, bool keep_axis = false);
Value argmin(const Value& x, int64_t axis, bool keep_axis = false);
Value cumsum(const Value& x, int64_t axis);
/// The int64 positions that would sort `x` along `axis`. Equal elements keep their order.
Value sort_order(const Value& x, int64_t axis, bool descending = false);
/// With `...`, with or without `->`, and with letters repeated in one operand.
Value einsum(std::string_view equation, const std::vector<Value>& operands);

Value stack(const std::vector<Value>& parts, int64_t axis);
Value flip(const Value& x, int64_t axis);
/// `times` has a count for each axis.
Value tile(const Value& x, const Shape& times);
/// A bool [rows, columns] that is true where column - row <= diagonal.
Value lower_triangle(const Graph& graph, const Dim& rows, const Dim& columns, int64_t diagonal = 0);
/// Pads with `value`, a number or a scalar. A negative amount cuts.
Value pad_constant(const Value& x, int64_t axis, int64_t before, int64_t after, const Operand& value);
/// Pads with x's own elements. `mode` is "edge", "reflect", "symmetric" or "wrap".
Value pad_from_self(const Value& x, int64_t axis, int64_t before, int64_t after, std::string_view mode);

/// Float32, with the classes along a new last axis. An id out of range gives zeros.
Value one_hot(const Value& ids, const Dim& classes);
/// Makes negative ids count from `length`. The ops below do not.
Value wrap_ids(const Value& ids, const Dim& length);
/// PyTorch's gather. `ids` has x's rank, and along the other axes is no longer than x.
Value take_along(const Value& x, const Value& ids, int64_t axis);
/// PyTorch's scatter, or with `add` its scatter_add. `updates` has the shape of `ids`.
Value put_along(const Value& x, const Value& ids, const Value& updates, int64_t axis, bool add = false);
/// NumPy's x[ids[0], ids[1], ...]: the ids broadcast, and their axes replace x's first few.
Value take_at(const Value& x, const std::vector<Value>& ids);
/// x with `updates`, which broadcast, set at or added to the places that `take_at` reads.
Value put_at(const Value& x, const std::vector<Value>& ids, const Value& updates, bool add = false);

}  // namespace bivy::ops
