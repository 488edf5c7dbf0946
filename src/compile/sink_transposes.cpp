// Convolutions are channels-last, and imported models channels-first, so each convolution has a transpose on either
// side. This pass moves the one after it down through the ops that follow, f(transpose(x)) = transpose(f'(x)), until it
// meets the one before the next convolution and the two cancel.
//
// Only the transposes of anchored values move: of those that lie in memory as a convolution left them. That keeps
// both the forward and the backward pass in the convolutions' layout, and leaves every other model alone.
#include <algorithm>
#include <set>

#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

bool anchors(Op op) { return op == Op::Convolution || op == Op::ConvolutionInput; }

Extents inverse(const Extents& order) {
  Extents result(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

template <typename List>
List permuted(const List& list, const Extents& order) {
  List result;
  for (const int64_t axis : order) result.push_back(list[axis]);
  return result;
}

// Merges with a transpose before it. One that moves only axes of length 1 is a reshape.
Value transposed(Value x, Extents order) {
  if (x.node().op == Op::Transpose) {
    order = permuted(x.node().get<Extents>("order"), order);
    x = x.operand(0);
  }
  Extents long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return x.shape()[axis] == 1; });
  return std::ranges::is_sorted(long_axes) ? ops::reshape(x, permuted(x.shape(), order)) : ops::transpose(x, order);
}

// For reshape(transpose(core, order), shape) = transpose(reshape(core, ...), result). There is one if the reshape only
// splits axes, or joins those that are neighbours in the core too.
std::optional<Extents> order_after_reshape(const Shape& core, const Extents& order, const Shape& shape) {
  Extents long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return core[axis] == 1; });
  auto next = long_axes.begin();
  // For each new axis, the first core axis of the group that it comes from. One of length 1 stays with the one before.
  Extents sources;
  int64_t group = -1;
  Dim had = 1;
  Dim made = 1;
  for (const Dim& length : shape) {
    if (length != 1 && had == made && next != long_axes.end()) group = *next;
    made = made * length;
    while (!had.divided_by(made)) {
      if (next == long_axes.end()) return std::nullopt;
      if (*next != group && (*next < next[-1] || product(core, next[-1] + 1, *next) != 1)) return std::nullopt;
      had = had * core[*next++];
    }
    sources.push_back(group);
  }
  Extents in_core = ops::all_axes(shape);
  std::ranges::stable_sort(in_core, {}, [&](int64_t axis) { return sources[axis]; });
  return inverse(in_core);
}

class Sinker {
 public:
  explicit Sinker(const Rewriter& rewriter) : rewriter_(rewriter) {}

  std::vector<Value> add(const Node& node, const std::vector<Value>& inputs) {
    if (node.op == Op::Transpose) return {turned(inputs[0], node.get<Extents>("order"))};
    if (node.op == Op::Unique) run_time_lengths_.push_back(node.get<std::string>("length"));
    const bool follows = follows_layout(node, inputs);
    const auto stays = [&](const Value& input) { return anchored(input) && input.node().op != Op::Broadcast; };
    const bool in_place = follows && std::ranges::any_of(inputs, stays);
    const auto leader = std::ranges::find_if(
        inputs, [&](const Value& input) { return input.node().op == Op::Transpose && anchored(input.operand(0)); });
    if (follows && !in_place && leader != inputs.end()) {
      if (const std::optional<Value> result = sunk(node, inputs, *leader)) return {*result};
    }
    std::vector<Value> results = rewriter_.copy(node, inputs);
    // A broadcast has no layout of its own.
    if (anchors(node.op) || (in_place && node.op != Op::Broadcast)) anchored_.insert(results[0].port());
    return results;
  }

 private:
  bool anchored(const Value& value) const { return anchored_.contains(value.port()); }

  static bool is_indexed(Op op) { return op == Op::Take || op == Op::ScatterAdd; }

  // Whether the op can work in any layout.
  bool follows_layout(const Node& node, const std::vector<Value>& inputs) const {
    for (const Dim& length : node.types[0].shape) {  // such a length must stay first
      if (std::ranges::any_of(run_time_lengths_, [&](const auto& name) { return length.mentions(name); })) return false;
    }
    if (is_indexed(node.op)) return inputs[1].rank() == 1 && node.get<int64_t>("batch_axes") == 0;
    const Form form = primitive(node.op).form;
    return form == Form::Elementwise || form == Form::Reduction || form == Form::View || node.op == Op::Pad ||
           node.op == Op::Concat;
  }

  Value turned(const Value& x, const Extents& order) {
    if (x.node().op == Op::Broadcast && !anchored(x)) {
      return ops::broadcast(transposed(x.operand(0), order), permuted(x.shape(), order));
    }
    Value result = transposed(x, order);
    const bool of_anchored = anchored(x.node().op == Op::Transpose ? x.operand(0) : x);
    if (of_anchored && result.node().op != Op::Transpose) anchored_.insert(result.port());
    return result;
  }

  Value finish(const Value& core, const Extents& order) {
    anchored_.insert(core.port());
    return turned(core, order);
  }

  std::optional<Value> sunk(const Node& node, std::vector<Value> inputs, const Value& leader) {
    const auto& order = leader.node().get<Extents>("order");
    const Value core = leader.operand(0);
    if (node.op == Op::Reshape) {
      const Shape& shape = node.types[0].shape;
      const auto after = product(shape) == 0 ? std::nullopt : order_after_reshape(core.shape(), order, shape);
      if (!after) return std::nullopt;
      return finish(ops::reshape(core, permuted(shape, inverse(*after))), *after);
    }
    if (primitive(node.op).form == Form::Reduction) {
      const auto first = order.begin() + node.get<int64_t>("axis");
      const Extents axes(first, first + node.get<int64_t>("count"));
      return finish(node.op == Op::Sum ? ops::sum(core, axes, true) : ops::max(core, axes, true), order);
    }
    const Extents back = inverse(order);
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      if (!is_indexed(node.op) || i != 1) inputs[i] = turned(inputs[i], back);
    }
    // Any list that these ops have is one entry for each axis.
    Attributes attributes = node.attributes;
    for (auto& [name, attribute] : attributes) {
      if (auto* shape = std::get_if<Shape>(&attribute)) *shape = permuted(*shape, back);
      if (auto* steps = std::get_if<Extents>(&attribute)) *steps = permuted(*steps, back);
      if (name == "axis") attribute = order[std::get<int64_t>(attribute)];
    }
    return finish(core.graph().add(node.op, inputs, attributes), order);
  }

  const Rewriter& rewriter_;
  std::set<Port> anchored_;
  std::vector<std::string> run_time_lengths_;
};

}  // namespace

std::optional<Program> sink_transposes(const Program& program) {
  const std::vector<int> nodes = program.nodes();
  if (std::ranges::none_of(nodes, [&](int id) { return anchors(program.graph.node(id).op); })) return std::nullopt;
  Rewriter rewriter(program.graph);
  Sinker sinker(rewriter);
  rewriter.apply(
      nodes, [&](int /*id*/, const Node& node, const std::vector<Value>& inputs) { return sinker.add(node, inputs); });
  return rewriter.mapped(program);
}

}  // namespace bivy
