#include "onnx/export/held.h"

#include <algorithm>
#include <utility>

#include "graph/ops.h"

namespace bivy::onnx::exporting {
namespace {

Extents long_axes(Extents order, const Shape& shape) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return order;
}

// Neighbouring axes before a reshape, and those that hold the same elements after it.
struct Group {
  Extents from;
  Extents to;
};

std::vector<Group> groups_of(const Shape& before, const Shape& after) {
  const Extents from = long_axes(ops::all_axes(before), before);
  const Extents to = long_axes(ops::all_axes(after), after);
  std::vector<Group> groups;
  Group open;
  auto next = to.begin();
  for (const int64_t axis : from) {
    open.from.push_back(axis);
    const Dim so_far = product(before, 0, axis + 1);
    const auto last = std::find_if(next, to.end(), [&](int64_t end) { return product(after, 0, end + 1) == so_far; });
    if (last == to.end()) continue;
    open.to.assign(next, last + 1);
    next = last + 1;
    groups.push_back(std::exchange(open, {}));
  }
  return groups;
}

// The order in which the new axes lie in the same memory, if there is one.
std::optional<Extents> order_after_reshape(const Held& held, const Shape& wanted) {
  if (product(wanted) == 0) return std::nullopt;
  const Extents lying = long_axes(held.order, held.shape);
  const std::vector<Group> groups = groups_of(held.shape, wanted);
  Extents order;
  for (auto at = lying.begin(); at != lying.end();) {
    const auto starts_here = [&](const Group& group) {
      return std::ranges::mismatch(group.from, std::span(at, lying.end())).in1 == group.from.end();
    };
    const auto group = std::ranges::find_if(groups, starts_here);
    if (group == groups.end()) return std::nullopt;
    order.insert(order.end(), group->to.begin(), group->to.end());
    at += std::ssize(group->from);
  }
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    if (wanted[axis] != 1) continue;
    order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis - 1) + 1, axis);
  }
  if (std::ranges::is_sorted(long_axes(order, wanted))) std::ranges::sort(order);
  return order;
}

}  // namespace

Held Held::plain(const Wire& wire, const Shape& shape) { return {wire, ops::all_axes(shape), shape}; }

int64_t Held::place_of(int64_t axis) const { return std::ranges::find(order, axis) - order.begin(); }

Held Held::arranged(const Extents& wanted) const {
  Held result{wire, wanted, shape, varies};
  if (long_axes(wanted, shape) != long_axes(order, shape)) {
    Extents permutation;
    for (const int64_t axis : wanted) permutation.push_back(place_of(axis));
    result.wire = emit("Transpose", {wire}, {{"perm", permutation}});
  } else if (result.by_place(shape) != by_place(shape)) {
    result.wire = reshape(wire, result.by_place(shape));
  }
  return result;
}

Wire Held::in_order() const { return arranged(ops::all_axes(shape)).wire; }

Held Held::expanded(const Shape& full) const {
  if (full == shape) return *this;
  return {emit("Expand", {wire, wire.builder->lengths(by_place(full))}), order, full, varies};
}

Held Held::transposed(const Extents& permutation) const {
  Held result = *this;
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) {
    result.order[place_of(permutation[axis])] = axis;
    result.shape[axis] = shape[permutation[axis]];
  }
  return result;
}

Held Held::reshaped(const Shape& wanted) const {
  const std::optional<Extents> kept = order_after_reshape(*this, wanted);
  const Held source = kept ? *this : arranged(ops::all_axes(shape));
  Held result{source.wire, kept.value_or(ops::all_axes(wanted)), wanted, varies};
  if (result.by_place(wanted) != source.by_place(shape)) result.wire = reshape(source.wire, result.by_place(wanted));
  return result;
}

}  // namespace bivy::onnx::exporting
