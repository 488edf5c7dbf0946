#include "nn/axes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace bivy::axes {

void require(bool holds, std::string_view op, std::string_view rule, const std::vector<Value>& given) {
  if (holds) return;
  std::string types;
  for (const Value& value : given) types += (types.empty() ? "" : ", ") + to_string(value.type());
  std::string layer = given.empty() ? "" : given[0].graph().scoped("");
  if (!layer.empty()) layer = " in " + quote(layer.substr(0, layer.size() - 1));
  throw InputError("{}{}: {}, but got {}.", op, layer, rule, given.empty() ? "nothing" : types);
}

int64_t resolve(std::string_view op, const Value& x, int64_t axis, int64_t extra) {
  const int64_t rank = x.rank() + extra;
  if (axis < -rank || axis >= rank) require(false, op, fmt::format("it needs an axis {}", axis), {x});
  return axis < 0 ? axis + rank : axis;
}

int64_t fixed_length(std::string_view op, const Value& x, int64_t axis) {
  const std::optional<int64_t> fixed = x.shape()[resolve(op, x, axis)].fixed();
  if (!fixed) require(false, op, fmt::format("axis {} must have a fixed length", axis), {x});
  return fixed.value_or(0);
}

Value length(const Graph& graph, const Dim& dim) { return graph.add(Op::Extent, {}, {{"shape", Shape{dim}}}); }

Value along(const Value& vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.shape()[0];
  return ops::reshape(vector, shape);
}

Value without(const Value& x, const Extents& dropped) {
  Shape kept;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto names_it = [&](int64_t given) { return given == axis || given == axis - x.rank(); };
    if (std::ranges::none_of(dropped, names_it)) kept.push_back(x.shape()[axis]);
  }
  return ops::reshape(x, kept);
}

Shape joint_shape(std::string_view op, const std::vector<Value>& values) {
  Shape shape;
  for (const Value& value : values) {
    if (value.rank() > std::ssize(shape)) shape.insert(shape.begin(), value.rank() - shape.size(), 1);
    auto joint = shape.end() - value.rank();
    for (const Dim& dim : value.shape()) {
      if (*joint == 1) *joint = dim;
      require(dim == *joint++ || dim == 1, op, "the shapes must broadcast", values);
    }
  }
  return shape;
}

}  // namespace bivy::axes
