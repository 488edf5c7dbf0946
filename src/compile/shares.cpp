#include "compile/shares.h"

#include <algorithm>

#include "compile/passes.h"
#include "graph/ops.h"

namespace bivy::shares {
namespace {

// With the laps of `axis` as an axis of their own, just before it.
Value with_laps_apart(const Value& value, int64_t axis, const Dim& laps) {
  Shape shape = value.shape();
  const std::optional<Dim> lap = shape[axis].divided_by(laps);
  if (!lap) throw InternalError("{} is not {} laps of the batch.", to_string(shape[axis]), to_string(laps));
  shape[axis] = *lap;
  shape.insert(shape.begin() + axis, laps);
  return ops::reshape(value, shape);
}

}  // namespace

bool splittable(const Dim& dim) {
  const std::optional<Dim> per_row = dim.divided_by(kBatch);
  return dim != 0 && per_row && !per_row->mentions(kBatch);
}

Axis first_splittable(const Shape& shape) {
  const auto found = std::ranges::find_if(shape, splittable);
  return found == shape.end() ? Axis() : found - shape.begin();
}

Dim own_length(const Dim& dim) { return dim.substitute({{kBatch, kOwnRows}}); }

Axis split_axis(const Value& value) {
  const auto found = std::ranges::find_if(value.shape(), [](const Dim& dim) { return dim.mentions(kOwnRows); });
  return found == value.shape().end() ? Axis() : found - value.shape().begin();
}

Value whole(const Value& value, const Dim& laps) {
  const Axis axis = split_axis(value);
  if (!axis) return value;
  const auto whole_shape = [](const Value& part) { return substitute(part.shape(), {{kOwnRows, kBatch}}); };
  const Value apart = laps == 1 ? value : with_laps_apart(value, *axis, laps);
  const int64_t rows = laps == 1 ? *axis : *axis + 1;
  const Value share = ops::swap_axes(apart, 0, rows);
  const Value all = value.graph().add(Op::AllGather, {share}, {{"shape", whole_shape(share)}});
  return ops::reshape(ops::swap_axes(all, 0, rows), whole_shape(value));
}

Value placed(const Value& value, Axis axis, const Dim& laps) {
  if (split_axis(value) == axis) return value;
  Value all = whole(value, laps);
  if (!axis) return all;
  Shape shape = all.shape();
  shape[*axis] = own_length(shape[*axis]);
  const Value apart = laps == 1 ? all : with_laps_apart(all, *axis, laps);
  const int64_t rows = laps == 1 ? *axis : *axis + 1;
  const Dim& length = apart.shape()[rows];
  return ops::reshape(ops::slice(apart, rows, length.substitute({{kBatch, kRowsBefore}}), own_length(length)), shape);
}

Value all_reduce(const Value& partial, std::string_view reduction) {
  return partial.graph().add(Op::AllReduce, {partial}, {{"reduction", std::string(reduction)}});
}

Value pooled(const Value& own) {
  const Value rows = ops::extent(own.graph(), kOwnRows);
  const Value weighted = ops::cast(own, DType::Float32) * (rows / ops::extent(own.graph(), kBatch));
  // The mean of no rows is NaN.
  return ops::cast(all_reduce(ops::where(rows > 0, weighted, 0), "sum"), own.dtype());
}

}  // namespace bivy::shares
