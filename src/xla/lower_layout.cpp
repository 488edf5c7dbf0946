#include <fmt/format.h>

#include "graph/primitives/primitive.h"
#include "xla/lowering.h"

namespace bivy::xla {
namespace {

/// Where a part lies in the whole, with the axes that it walks backwards turned round.
struct Placement {
  Extents starts;
  Extents steps;
  /// One past its last element.
  Extents ends;
  Extents backwards;

  Placement(const Node& node, const Extents& part) : steps(node.get<Extents>("step")) {
    const std::optional<Extents> first = fixed_extents(node.get<Shape>("start"));
    if (!first) throw InputError("{}: its start must follow from the inputs' shapes.", primitive(node.op).name);
    starts = *first;
    for (size_t axis = 0; axis < part.size(); ++axis) {
      const int64_t reach = (part[axis] - 1) * steps[axis];
      if (steps[axis] < 0) backwards.push_back(static_cast<int64_t>(axis));
      starts[axis] += std::min<int64_t>(reach, 0);
      ends.push_back(starts[axis] + std::abs(reach) + 1);
      steps[axis] = std::abs(steps[axis]);
    }
  }
};

Ssa lower_slice(Writer& w, const Use& use, const Ssa& result) {
  const Placement at(use.node, result.shape);
  const std::string attributes =
      fmt::format("{}, {}, {}", array_attribute("start_indices", at.starts), array_attribute("limit_indices", at.ends),
                  array_attribute("strides", at.steps));
  return w.reverse(w.one("slice", use.in, result, attributes), at.backwards);
}

Ssa lower_pad(Writer& w, const Use& use, const Ssa& result) {
  const Placement at(use.node, use.in[0].shape);
  Extents after;
  Extents between;
  for (size_t axis = 0; axis < result.shape.size(); ++axis) {
    after.push_back(result.shape[axis] - at.ends[axis]);
    between.push_back(at.steps[axis] - 1);
  }
  return w.one("pad", {w.reverse(use.in[0], at.backwards), w.filled({result.element, {}}, 0)}, result,
               fmt::format("{}, {}, {}", array_attribute("edge_padding_low", at.starts),
                           array_attribute("edge_padding_high", after), array_attribute("interior_padding", between)));
}

}  // namespace

Ssa lower_layout(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  const Node& node = use.node;
  const Shape& shape = node.types[0].shape;
  const bool moves_rows = node.op == Op::Pad || node.op == Op::Concat ||
                          (node.op == Op::Slice && !shape.empty() && shape[0] != use.shape_in(0)[0]);
  if (moves_rows && (!fixed_extents(shape) || !fixed_extents(use.shape_in(0)))) {
    throw InputError("{}: it cannot take a length that is known only at run time.", primitive(node.op).name);
  }
  const Ssa result = lowering.type_of(node.types[0]);
  if (result.size() == 0 || (node.op == Op::Pad && use.in[0].size() == 0)) return w.filled(result, 0);
  switch (node.op) {
    case Op::Reshape:
      return w.reshape(use.in[0], result.shape);
    case Op::Broadcast:
      return w.broadcast(use.in[0], result.shape);
    case Op::Transpose:
      return w.transpose(use.in[0], node.get<Extents>("order"));
    case Op::Slice:
      return lower_slice(w, use, result);
    case Op::Pad:
      return lower_pad(w, use, result);
    default:
      return w.one("concatenate", use.in, result, fmt::format("dimension = {} : i64", node.get<int64_t>("axis")));
  }
}

}  // namespace bivy::xla
