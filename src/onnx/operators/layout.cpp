// Ops that make tensors, or rearrange them.
#include <cmath>

#include "nn/arrays.h"
#include "nn/axes.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

Results constant(C c) {
  const Graph& graph = c.graph();
  if (c.given("value")) return {c.tensor("value")};
  if (c.given("value_float")) return graph.scalar(c.real("value_float"));
  if (c.given("value_floats")) return floats(graph, c.reals("value_floats"));
  if (c.given("value_int")) return length_value(graph, c.integer("value_int"));
  if (!c.given("value_ints")) throw Unsupported("only constants of dense numbers are supported.");
  const Extents numbers = c.integers("value_ints");
  return graph.constant(Tensor::of<int64_t>({std::ssize(numbers)}, numbers));
}

Results constant_of_shape(C c) {
  const Item filler = c.given("value") ? c.tensor("value") : Item(c.graph().scalar(0));
  return {Item(broadcast(reshape(*filler.value, {}), c.lengths(0)), filler.element)};
}

Results shape_of_input(C c) {
  const int64_t rank = c.in().rank();
  const auto limit = [&](const char* name, int64_t otherwise) {
    const int64_t axis = c.given(name) ? c.integer(name) : otherwise;
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  std::vector<Value> lengths;
  for (const int64_t axis : axes_from(limit("start", 0), limit("end", rank))) {
    lengths.push_back(length_value(c.graph(), c.in().shape()[axis]));
  }
  return lengths.empty() ? c.graph().constant(Tensor(DType::Int64, {0})) : stack(lengths, 0);
}

Results range(C c) {
  Dim count = 0;
  if (c.in().dtype() == DType::Float32 && c.try_number(0) && c.try_number(1)) {
    const double steps = std::ceil((c.number(1) - c.number(0)) / c.number(2));
    require(std::abs(steps) < 0x1p62, "its bounds must be finite, and its step not 0");
    count = std::max<int64_t>(static_cast<int64_t>(steps), 0);
  } else {
    const int64_t step = c.whole_number(2);
    require(step != 0 && step != INT64_MIN, "its step must not be 0");
    count = steps_over((c.length(1) - c.length(0)) * (step < 0 ? -1 : 1), std::abs(step));
  }
  const Value positions = cast(iota(c.graph(), count), c.in().dtype());
  if (c.try_number(0) == 0 && c.try_number(2) == 1) return positions;
  return positions * reshape(c.in(2), {}) + reshape(c.in(0), {});
}

Results reshape_to(C c) {
  Shape shape = c.lengths(1);
  for (size_t axis = 0; axis < shape.size() && !c.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = c.in().shape()[resolve(static_cast<int64_t>(axis), c.in().rank())];
  }
  require_sane(shape);
  return reshape(c.in(), shape);
}

Results flatten(C c) {
  const int64_t axis = c.integer("axis") == c.in().rank() ? c.in().rank() : c.axis();
  return reshape(c.in(), {product(c.in().shape(), 0, axis), product(c.in().shape(), axis)});
}

// Without axes it keeps the batch, whatever its size.
Results squeeze(C c) {
  const Shape& shape = c.in().shape();
  Extents dropped = resolve(c.integers_or_input("axes", 1), c.in().rank());
  if (dropped.empty()) {
    std::ranges::copy_if(all_axes(shape), std::back_inserter(dropped), [&](int64_t axis) { return shape[axis] == 1; });
  }
  for (const int64_t axis : dropped) require(fixed(shape[axis]) == 1, "it can drop only axes of length 1");
  return axes::without(c.in(), dropped);
}

Results unsqueeze(C c) {
  Extents added = c.integers_or_input("axes", 1);
  require(added.size() <= kMostAxes, "it adds too many axes");
  added = resolve(added, c.in().rank() + std::ssize(added));
  std::ranges::sort(added);
  Shape shape = c.in().shape();
  for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(c.in(), shape);
}

Results permute(C c) {
  Extents backwards = all_axes(c.in().shape());
  std::ranges::reverse(backwards);
  return transpose(c.in(), c.given("perm") ? resolve(c.integers("perm"), c.in().rank()) : backwards);
}

Results expand(C c) {
  const Value like = broadcast(c.graph().scalar(0), c.lengths(1));
  return broadcast(c.in(), axes::joint_shape("Expand", {c.in(), like}));
}

// Exporters join an empty vector to tensors of any shape.
Results concatenate(C c) {
  std::vector<Value> parts = c.all();
  std::erase_if(parts, [](const Value& part) { return part.shape() == Shape{0}; });
  return parts.empty() ? c.in() : concat(parts, c.integer("axis"));
}

Results split(C c) {
  Shape lengths = c.has(1) ? c.lengths(1) : shape_of(c.integers("split"));
  const int64_t parts = std::ssize(c.node().outputs);
  if (lengths.empty()) {
    require(!c.given("num_outputs") || c.integer("num_outputs") == parts, "num_outputs must count its outputs");
    const Dim& whole = c.in().shape()[c.axis()];
    lengths.assign(parts, steps_over(whole, parts));
    lengths.back() = whole - lengths[0] * (parts - 1);
  }
  require(std::ssize(lengths) == parts, "it needs a length for each output");
  const std::vector<Value> values = cut(c.in(), c.axis(), lengths);
  return {values.begin(), values.end()};
}

// What cannot be told for every batch size is taken to lie inside. The slice checks that once the size is known.
Dim slice_bound(Dim bound, const Dim& length, const Dim& low, const Dim& high) {
  if (at_most(bound, -1) == true) {
    if (at_most(bound, low - length) == true) return low;
    bound = bound + length;
  }
  return at_most(high, bound) == true ? high : bound;
}

Value slice_axis(const Value& x, int64_t axis, const Dim& from, const Dim& to, int64_t step) {
  require(step != 0, "a step must not be 0");
  step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  const Dim length = x.shape()[axis];
  if (length == 0) return x;
  const Dim last = step > 0 ? length : length - 1;
  const Dim start = slice_bound(from, length, 0, last);
  const Dim end = slice_bound(to, length, step > 0 ? 0 : -1, last);
  const Dim count = steps_over(step > 0 ? end - start : start - end, std::abs(step));
  if (step > 0) return count == length ? x : slice(x, axis, start, count, step);
  return flip(slice(x, axis, start + (count - 1) * step, count, -step), axis);
}

Results slice_axes(C c) {
  const Shape starts = c.has(1) ? c.lengths(1) : shape_of(c.integers("starts"));
  const Shape ends = c.has(2) ? c.lengths(2) : shape_of(c.integers("ends"));
  const Extents axes =
      resolve(c.has(3) || c.given("axes") ? c.integers_or_input("axes", 3) : all_axes(starts), c.in().rank());
  const Extents steps = c.has(4) ? c.whole_numbers(4) : Extents(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "it needs a start, an end and a step for each axis");
  Value x = c.in();
  for (size_t i = 0; i < axes.size(); ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Results pad_axes(C c) {
  const Extents axes = c.has(3) ? resolve(c.whole_numbers(3), c.in().rank()) : all_axes(c.in().shape());
  const Extents amounts = c.integers_or_input("pads", 1);
  require(amounts.size() == 2 * axes.size(), "it needs two amounts for each axis");
  const bool constant = c.choice("mode", {"constant", "reflect", "edge", "wrap"}) == 0;
  Operand filler = c.given("value") ? c.real("value") : 0.0;
  if (c.has(2) && product(c.in(2).shape()) != 0 && c.try_number(2) != 0) filler = reshape(c.in(2), {});
  Value x = c.in();
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = amounts[i];
    const int64_t after = amounts[axes.size() + i];
    if (constant) {
      x = pad_constant(x, axes[i], before, after, filler);
    } else {
      x = pad_constant(x, axes[i], std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), 0);
      x = pad_from_self(x, axes[i], std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), c.text("mode"));
    }
  }
  return x;
}

// Column minus row, at each place of the last two axes.
Value diagonals_of(const Value& x) {
  require(x.rank() >= 2, "it needs matrices");
  return iota(x.graph(), x.shape().back()) - expand_dims(iota(x.graph(), x.shape()[x.rank() - 2]), 1);
}

Results triangle(C c) {
  const Value limit = c.has(1) ? reshape(c.in(1), {}) : length_value(c.graph(), 0);
  return where(c.flag("upper") ? diagonals_of(c.in()) >= limit : diagonals_of(c.in()) <= limit, c.in(), 0);
}

Results eye_like(C c) {
  const Element element = c.given("dtype") ? c.element("dtype") : c.items()[0].element;
  const Value ones = equal(diagonals_of(c.in()), length_value(c.graph(), c.integer("k")));
  return {Item(cast(ones, require_stored(element)), element)};
}

Results move_blocks(C c, bool to_space) {
  const int64_t block = c.integer("blocksize");
  require(c.in().rank() == 4 && block > 0, "it needs images, and a positive block size");
  const bool channels_outside = c.choice("mode", {"DCR", "CRD"}) == 1;
  const Shape& from = c.in().shape();
  const Dim area = Dim(block) * block;
  if (!to_space) {
    const Shape split = {from[0], from[1], fixed(from[2]) / block, block, fixed(from[3]) / block, block};
    const Value moved = transpose(reshape(c.in(), split), {0, 3, 5, 1, 2, 4});
    return reshape(moved, {from[0], from[1] * area, split[2], split[4]});
  }
  const Dim depth = fixed(from[1]) / fixed(area);
  const Value moved =
      channels_outside
          ? transpose(reshape(c.in(), {from[0], depth, block, block, from[2], from[3]}), {0, 1, 4, 2, 5, 3})
          : transpose(reshape(c.in(), {from[0], block, block, depth, from[2], from[3]}), {0, 3, 4, 1, 5, 2});
  return reshape(moved, {from[0], depth, from[2] * block, from[3] * block});
}

constexpr Operator kLayoutOperators[] = {
    {"CenterCropPad"},
    {"Concat", concatenate},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"DepthToSpace", [](C c) { return move_blocks(c, true); }},
    {"Expand", expand},
    {"EyeLike", eye_like},
    {"Flatten", flatten},
    {"Identity", [](C c) { return c.has(0) ? Results(c.workspace().weights.copy_of(c)) : Results{c.items()[0]}; }},
    {"Pad", pad_axes},
    {"Range", range},
    {"Reshape", reshape_to},
    {"Shape", shape_of_input},
    {"Size", [](C c) -> Results { return length_value(c.graph(), product(c.in().shape())); }},
    {"Slice", slice_axes},
    {"SpaceToDepth", [](C c) { return move_blocks(c, false); }},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", [](C c) -> Results { return tile(c.in(), c.lengths(1)); }},
    {"Transpose", permute},
    {"Trilu", triangle},
    {"Unsqueeze", unsqueeze},
    // The map's values, in the order of its keys.
    {"ai.onnx.ml.ZipMap",
     [](C c) -> Results {
       if (c.workspace().purpose == Workspace::Purpose::Run) throw Unsupported("it gives maps, not a tensor.");
       return c.in();
     }},
};

}  // namespace

std::span<const Operator> layout_operators() { return kLayoutOperators; }

}  // namespace bivy::onnx
