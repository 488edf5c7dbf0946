// Joining, repeating and padding.
#include <algorithm>

#include "base/text.h"
#include "nn/arrays.h"
#include "nn/axes.h"

namespace bivy::ops {
namespace {

// Which of `length` elements stands at each of `positions`, which reach beyond both ends.
Value folded(const Value& positions, const Value& length, std::string_view mode) {
  if (mode == "edge") return clamp(positions, 0, length - 1);
  if (mode == "wrap") return remainder(positions, length);
  if (mode != "reflect" && mode != "symmetric") {
    throw InputError("pad_from_self: the mode must be edge, reflect, symmetric or wrap, but is {}.", quote(mode));
  }
  const bool repeats_edge = mode == "symmetric";
  const Value period = (repeats_edge ? length : length - 1) * 2;
  const Value phase = remainder(positions, period);
  return minimum(phase, period - phase - (repeats_edge ? 1 : 0));
}

}  // namespace

Value stack(const std::vector<Value>& parts, int64_t axis) {
  axes::require(!parts.empty(), "stack", "it needs at least one part", parts);
  axis = axes::resolve("stack", parts[0], axis, 1);
  std::vector<Value> layers;
  for (const Value& part : parts) {
    axes::require(part.type() == parts[0].type(), "stack", "types and shapes must match", {parts[0], part});
    layers.push_back(expand_dims(part, axis));
  }
  return concat(layers, axis);
}

Value flip(const Value& x, int64_t axis) {
  const Dim& length = x.shape()[axes::resolve("flip", x, axis)];
  return length == 1 ? x : take(x, axes::length(x.graph(), length) - 1 - iota(x.graph(), length), axis);
}

Value tile(const Value& x, const Shape& times) {
  axes::require(std::ssize(times) == x.rank(), "tile", "it needs a count for each axis", {x});
  Value tiled = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (times[axis] == 1) continue;
    axes::require(times[axis].fixed().value_or(0) >= 0, "tile", "a count cannot be negative", {x});
    Shape copies = tiled.shape();
    Shape joined = tiled.shape();
    copies.insert(copies.begin() + axis, times[axis]);
    joined[axis] = joined[axis] * times[axis];
    tiled = reshape(broadcast(expand_dims(tiled, axis), copies), joined);
  }
  return tiled;
}

Value lower_triangle(const Graph& graph, const Dim& rows, const Dim& columns, int64_t diagonal) {
  const double offset = std::clamp(static_cast<double>(diagonal), -0x1p62, 0x1p62);
  return iota(graph, columns) <= expand_dims(iota(graph, rows), 1) + offset;
}

Value pad_constant(const Value& x, int64_t axis, int64_t before, int64_t after, const Operand& value) {
  axis = axes::resolve("pad_constant", x, axis);
  const Graph& graph = x.graph();
  const Dim start = 0 - Dim(std::min<int64_t>(before, 0));
  const Dim length = x.shape()[axis] - start + std::min<int64_t>(after, 0);
  axes::require(length.fixed().value_or(0) >= 0, "pad_constant", "it cannot cut more than there is", {x});
  Value kept = length == x.shape()[axis] ? x : slice(x, axis, start, length);
  if (before <= 0 && after <= 0) return kept;
  if (!value.value() && value.number() == 0) {
    return pad(kept, axis, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0));
  }
  // A plain number takes x's type by way of an op, which refuses one that the type cannot hold.
  const std::optional<Value>& given = value.value();
  const Value filler = given ? *given : where(graph.scalar(1, DType::Bool), value, graph.scalar(0, x.dtype()));
  axes::require(filler.type() == Type{x.dtype(), {}}, "pad_constant", "the value must be a scalar of the same type",
                {x, filler});
  const auto border = [&](int64_t width) {
    Shape shape = x.shape();
    shape[axis] = width;
    return broadcast(filler, shape);
  };
  std::vector<Value> parts = {kept};
  if (before > 0) parts.insert(parts.begin(), border(before));
  if (after > 0) parts.push_back(border(after));
  return concat(parts, axis);
}

Value pad_from_self(const Value& x, int64_t axis, int64_t before, int64_t after, std::string_view mode) {
  const Graph& graph = x.graph();
  const Dim& length = x.shape()[axes::resolve("pad_from_self", x, axis)];
  const Dim padded = length + before + after;
  axes::require(padded.fixed().value_or(0) >= 0, "pad_from_self", "it cannot cut more than there is", {x});
  axes::require(length != 0 || padded == 0, "pad_from_self", "the axis must not be empty", {x});
  const Value ids = folded(iota(graph, padded) - static_cast<double>(before), axes::length(graph, length), mode);
  return before == 0 && after == 0 ? x : take(x, ids, axis);
}

}  // namespace bivy::ops
