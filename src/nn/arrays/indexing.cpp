// NumPy's and PyTorch's ways to follow ids.
#include <algorithm>

#include "graph/primitives/primitive.h"
#include "nn/arrays.h"
#include "nn/axes.h"

namespace bivy::ops {
namespace {

Value as_int64(std::string_view op, const Value& ids) {
  axes::require(is_integer(ids.dtype()), op, "ids must be integers", {ids});
  return cast(ids, DType::Int64);
}

// Whether `ids` are 0, 1, 2, ... in some shape.
bool is_iota(Value ids) {
  while (ids.node().op == Op::Reshape || (ids.node().op == Op::Cast && is_integer(ids.dtype()))) ids = ids.operand(0);
  return ids.node().op == Op::Iota;
}

// Whether `ids`, broadcast to `shape`, hold each element's own position along `axis`.
bool counts_along(const Value& ids, const Shape& shape, int64_t axis) {
  if (ids.node().op == Op::Broadcast) return counts_along(ids.operand(0), shape, axis);
  const int64_t own = axis - (std::ssize(shape) - ids.rank());
  return own >= 0 && own < ids.rank() && is_iota(ids) && ids.shape()[own] == shape[axis] &&
         product(ids.shape()) == shape[axis];
}

// Several ids as one, into a table whose indexed axes are merged.
struct Lookup {
  Value table;
  Value ids;
  // Leading axes that the ids only count along, as in x[arange(batch), picks]. A worker then reads only its own rows.
  int64_t batch_axes;
};

Lookup merge_ids(std::string_view op, const Value& x, const std::vector<Value>& ids) {
  const int64_t count = std::ssize(ids);
  axes::require(count >= 1 && count <= x.rank(), op, "it needs ids for at least one axis, and no more than there are",
                {x});
  const Shape shape = axes::joint_shape(op, ids);
  int64_t lead = 0;
  while (lead < count && counts_along(ids[lead], shape, lead) && shape[lead] == x.shape()[lead]) ++lead;

  // Looking an id up in 0, 1, 2, ... checks it, so that one out of range cannot land in a neighbouring row.
  const auto checked = [&](int64_t axis) {
    const Value own = as_int64(op, ids[axis]);
    return count - lead == 1 ? own : take(iota(x.graph(), x.shape()[axis]), own);
  };
  Value flat = lead < count ? checked(lead) : x.graph().scalar(0, DType::Int64);
  for (int64_t axis = lead + 1; axis < count; ++axis) {
    flat = flat * axes::length(x.graph(), x.shape()[axis]) + checked(axis);
  }
  Shape merged(x.shape().begin(), x.shape().begin() + lead);
  merged.push_back(product(x.shape(), lead, count));
  merged.insert(merged.end(), x.shape().begin() + count, x.shape().end());
  return {reshape(x, merged), broadcast(flat, shape), lead};
}

// The first axis other than `axis` along which `ids` covers only the start of x.
std::optional<int64_t> partly_covered(std::string_view op, const Value& x, const Value& ids, int64_t axis) {
  axes::require(ids.rank() == x.rank(), op, "the ids must have as many axes as the table", {x, ids});
  for (int64_t other = 0; other < x.rank(); ++other) {
    const Dim spare = x.shape()[other] - ids.shape()[other];
    if (other == axis || spare == 0) continue;
    axes::require(spare.fixed().value_or(0) >= 0, op, "along other axes the ids must be no longer than the table",
                  {x, ids});
    return other;
  }
  return std::nullopt;
}

}  // namespace

Value one_hot(const Value& ids, const Dim& classes) {
  return cast(equal(expand_dims(as_int64("one_hot", ids), -1), iota(ids.graph(), classes)), DType::Float32);
}

Value wrap_ids(const Value& ids, const Dim& length) {
  axes::require(is_integer(ids.dtype()), "wrap_ids", "ids must be integers", {ids});
  if (is_iota(ids.node().op == Op::Broadcast ? ids.operand(0) : ids)) return ids;
  return where(ids < 0, ids + cast(axes::length(ids.graph(), length), ids.dtype()), ids);
}

Value take_along(const Value& x, const Value& ids, int64_t axis) {
  axis = axes::resolve("take_along", x, axis);
  if (const std::optional<int64_t> other = partly_covered("take_along", x, ids, axis)) {
    return take_along(slice(x, *other, 0, ids.shape()[*other]), ids, axis);
  }
  return swap_axes(take(swap_axes(x, axis, -1), swap_axes(ids, axis, -1), -1, x.rank() - 1), axis, -1);
}

Value put_along(const Value& x, const Value& ids, const Value& updates, int64_t axis, bool add) {
  axis = axes::resolve("put_along", x, axis);
  axes::require(updates.type() == Type{x.dtype(), ids.shape()}, "put_along",
                "the updates must have the table's type and the ids' shape", {x, ids, updates});
  if (const std::optional<int64_t> other = partly_covered("put_along", x, ids, axis)) {
    const Dim& covered = ids.shape()[*other];
    return concat({put_along(slice(x, *other, 0, covered), ids, updates, axis, add),
                   slice(x, *other, covered, x.shape()[*other] - covered)},
                  *other);
  }
  const auto turned = [&](const Value& value) { return swap_axes(value, axis, -1); };
  return turned((add ? scatter_add : scatter_set)(turned(x), turned(ids), turned(updates), -1, x.rank() - 1));
}

Value take_at(const Value& x, const std::vector<Value>& ids) {
  const Lookup lookup = merge_ids("take_at", x, ids);
  return take(lookup.table, lookup.ids, lookup.batch_axes, lookup.batch_axes);
}

Value put_at(const Value& x, const std::vector<Value>& ids, const Value& updates, bool add) {
  const auto [table, flat, lead] = merge_ids("put_at", x, ids);
  const Value whole = broadcast(updates, taken_shape(table.shape(), flat.shape(), lead, lead));
  return reshape((add ? scatter_add : scatter_set)(table, flat, whole, lead, lead), x.shape());
}

}  // namespace bivy::ops
