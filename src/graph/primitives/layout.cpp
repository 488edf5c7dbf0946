// Ops that move elements without changing them.
#include <algorithm>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;
using B = const Backward&;

Types reshape(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  d.require(product(shape) == product(d.in(0).shape), "the number of elements must stay the same");
  return {{d.in(0).dtype, shape}};
}

Types broadcast(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  const auto fits = [](const Dim& from, const Dim& to) { return from == to || from == 1; };
  d.require(std::ranges::equal(d.in(0).shape, shape, fits), "each axis must keep its length or grow from 1");
  return {{d.in(0).dtype, shape}};
}

Value broadcast_gradient(B b) {
  Extents grown;
  for (int64_t axis = 0; axis < b.y.rank(); ++axis) {
    if (b.x().shape()[axis] != b.y.shape()[axis]) grown.push_back(axis);
  }
  return ops::sum(b.dy, grown, true);
}

Types transpose(const Draft& d) {
  const auto& order = d.node.get<Extents>("order");
  d.require(std::ranges::is_permutation(order, ops::all_axes(d.in(0).shape)), "the order must name each axis once");
  Shape shape;
  for (const int64_t axis : order) shape.push_back(d.in(0).shape[axis]);
  return {{d.in(0).dtype, shape}};
}

Value transpose_gradient(B b) {
  const auto& order = b.y.node().get<Extents>("order");
  Extents inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return ops::transpose(b.dy, inverse);
}

// Slice and pad relate a part to a whole: along each axis, element i of the part is element start + i*step of the
// whole. What names a dimension is checked again when the dimension is known.
void check_window(const Draft& d, const Shape& part, const Shape& whole) {
  const auto& start = d.node.get<Shape>("start");
  const auto& step = d.node.get<Extents>("step");
  d.require(part.size() == whole.size() && start.size() == whole.size() && step.size() == whole.size(),
            "it needs a start, a length and a step for each axis");
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    d.require(step[axis] >= 1, "steps must be positive");
    const Dim room = whole[axis] - (start[axis] + (part[axis] - 1) * step[axis] + 1);
    d.require(part[axis] == 0 || (start[axis].fixed().value_or(0) >= 0 && room.fixed().value_or(0) >= 0),
              "the part must lie inside the whole");
  }
}

Types slice(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  check_window(d, shape, d.in(0).shape);
  return {{d.in(0).dtype, shape}};
}

// What lies outside the part is zero.
Types pad(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  check_window(d, d.in(0).shape, shape);
  return {{d.in(0).dtype, shape}};
}

// Each of slice and pad is the other's gradient.
Value window_gradient(B b) {
  Attributes window = b.y.node().attributes;
  window["shape"] = b.x().shape();
  return b.y.graph().add(b.y.node().op == Op::Slice ? Op::Pad : Op::Slice, {b.dy}, window);
}

Types concat(const Draft& d) {
  Type result = d.in(0);
  const size_t axis = d.index("axis", result.shape.size());
  for (size_t i = 1; i < d.node.inputs.size(); ++i) {
    Type part = d.in(i);
    d.require(part.shape.size() == result.shape.size(), "the parts must have the same number of axes");
    part.shape[axis] = result.shape[axis] = result.shape[axis] + part.shape[axis];
    d.require(part == result, "the parts may differ only along the axis");
  }
  return {result};
}

Value concat_gradient(B b) {
  const int64_t axis = b.y.node().get<int64_t>("axis");
  // There may be thousands of parts, and plain numbers add up far faster than polynomials.
  int64_t fixed = 0;
  Dim named = 0;
  for (const Port part : std::span(b.y.node().inputs).first(b.wanted)) {
    const Dim& length = b.y.graph().type(part).shape[axis];
    if (const std::optional<int64_t> number = length.fixed()) {
      fixed += *number;
    } else {
      named = named + length;
    }
  }
  return ops::slice(b.dy, axis, named + fixed, b.x(b.wanted).shape()[axis]);
}

}  // namespace

std::vector<Primitive> layout_primitives() {
  return {
      {Op::Reshape, "reshape", Form::View, 1, reshape, [](B b) { return ops::reshape(b.dy, b.x().shape()); }},
      {Op::Broadcast, "broadcast", Form::View, 1, broadcast, broadcast_gradient},
      {Op::Transpose, "transpose", Form::View, 1, transpose, transpose_gradient},
      {Op::Slice, "slice", Form::View, 1, slice, window_gradient},
      {Op::Pad, "pad", Form::Other, 1, pad, window_gradient},
      {Op::Concat, "concat", Form::Other, Primitive::kAnyArity, concat, concat_gradient},
  };
}

}  // namespace bivy
