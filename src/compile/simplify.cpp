#include <algorithm>
#include <tuple>

#include "base/random.h"
#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

bool made_by(const Value& value, Op op) { return value.node().op == op; }

bool is_everywhere(Value value, double number) {
  while (primitive(value.node().op).form == Form::View) value = value.operand(0);
  if (!made_by(value, Op::Constant)) return false;
  const auto& constant = value.node().get<Tensor>("value");
  return constant.size() == 1 && constant.at(0) == number;
}

// Tells apart the many constants of a program, and the many slices of one tensor.
uint64_t hash_of(const Attributes& attributes) {
  constexpr size_t kHashedBytes = 4096;
  uint64_t hash = 0;
  const auto mix = [&](uint64_t more) { hash = mix64(hash + 1) ^ more; };
  const std::hash<std::string_view> of_text;
  for (const auto& [name, attribute] : attributes) {
    if (const auto* text = std::get_if<std::string>(&attribute)) mix(of_text(*text));
    if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
      // Each plan of a model in use has all its weights as constants, so only their beginnings are read.
      mix(of_text(
          {reinterpret_cast<const char*>(tensor->bytes().data()), std::min(tensor->bytes().size(), kHashedBytes)}));
    }
    if (const auto* shape = std::get_if<Shape>(&attribute)) {
      for (const Dim& dim : *shape) {
        for (const auto& [names, coefficient] : dim.terms()) mix(coefficient);
      }
    }
  }
  return hash;
}

class Simplifier {
 public:
  explicit Simplifier(Graph graph) : graph_(std::move(graph)) {}

  Value rewrite(const Node& node, const std::vector<Value>& inputs, bool lengths_known) {
    in_statistics_ = !lengths_known && holds_batch_statistics(node.scope) && (!inputs.empty() || node.op == Op::Extent);
    return add(node.op, inputs, node.attributes);
  }

 private:
  // Adds a node, or something cheaper with the same value.
  Value add(Op op, const std::vector<Value>& inputs, const Attributes& attributes = {}) {
    std::optional<Value> cheaper = apply_identity(op, inputs, attributes);
    if (!cheaper && primitive(op).form == Form::Elementwise) cheaper = compute_before_broadcast(op, inputs, attributes);
    return cheaper ? *cheaper : add_once(op, inputs, attributes);
  }

  std::optional<Value> apply_identity(Op op, const std::vector<Value>& in, const Attributes& attributes) {
    switch (op) {
      case Op::StopGradient:  // gradients have been taken by now
        return in[0];
      case Op::Neg:  // -(-x) = x
        if (made_by(in[0], Op::Neg)) return in[0].operand(0);
        break;
      case Op::Add:  // x + 0 = 0 + x = x
      case Op::Mul:  // x * 1 = 1 * x = x
        if (is_everywhere(in[0], op == Op::Add ? 0 : 1)) return in[1];
        [[fallthrough]];
      case Op::Sub:  // x - 0 = x
      case Op::Div:  // x / 1 = x
        if (is_everywhere(in[1], op == Op::Add || op == Op::Sub ? 0 : 1)) return in[0];
        break;
      case Op::Pow:  // x^1 = x, x^2 = x * x
        if (is_everywhere(in[1], 1)) return in[0];
        if (is_everywhere(in[1], 2)) return add(Op::Mul, {in[0], in[0]});
        break;
      case Op::Reshape:  // only the last of several in a row counts
      case Op::Broadcast:
        if (made_by(in[0], op)) return add(op, {in[0].operand(0)}, attributes);
        [[fallthrough]];
      case Op::Slice:  // a part as large as the whole is the whole
      case Op::Pad:
        if (std::get<Shape>(attributes.at("shape")) == in[0].shape()) return in[0];
        break;
      case Op::Transpose:
        return merge_transposes(in[0], std::get<Extents>(attributes.at("order")));
      default:
        break;
    }
    return std::nullopt;
  }

  // transpose(transpose(x, p), q) = transpose(x, p[q])
  std::optional<Value> merge_transposes(const Value& x, Extents order) {
    if (std::ranges::is_sorted(order)) return x;
    if (!made_by(x, Op::Transpose)) return std::nullopt;
    for (int64_t& axis : order) axis = x.node().get<Extents>("order")[axis];
    return add(Op::Transpose, {x.operand(0)}, {{"order", order}});
  }

  // f(broadcast(a), broadcast(b)) = broadcast(f(a, b))
  std::optional<Value> compute_before_broadcast(Op op, std::vector<Value> inputs, const Attributes& attributes) {
    const Shape full = inputs[0].shape();
    Shape joint(full.size(), 1);
    for (Value& input : inputs) {
      if (made_by(input, Op::Broadcast)) input = input.operand(0);
      for (size_t axis = 0; axis < full.size(); ++axis) {
        if (input.shape()[axis] != 1) joint[axis] = full[axis];
      }
    }
    if (joint == full) return std::nullopt;
    for (Value& input : inputs) input = add(Op::Broadcast, {input}, {{"shape", joint}});
    return add(Op::Broadcast, {add(op, inputs, attributes)}, {{"shape", full}});
  }

  // No op has a side effect or hidden state, so equal nodes have equal values. But batch norm's may come to
  // see fewer rows than the rest.
  Value add_once(Op op, const std::vector<Value>& inputs, const Attributes& attributes) {
    std::vector<Port> ports;
    ports.reserve(inputs.size());
    for (const Value& input : inputs) ports.push_back(input.port());
    std::vector<Value>& alike = made_[{ports, op, hash_of(attributes), in_statistics_}];
    for (const Value& earlier : alike) {
      if (earlier.node().attributes == attributes) return earlier;
    }
    return alike.emplace_back(graph_.add(op, inputs, attributes));
  }

  Graph graph_;
  bool in_statistics_ = false;
  std::map<std::tuple<std::vector<Port>, Op, uint64_t, bool>, std::vector<Value>> made_;
};

}  // namespace

Program simplify(const Program& program, bool lengths_known) {
  Rewriter rewriter(program.graph);
  Simplifier simplifier(rewriter.graph());
  rewriter.apply(program.nodes(), [&](int /*id*/, const Node& node, const std::vector<Value>& inputs) {
    if (lengths_known && primitive(node.op).form == Form::Collective) return rewriter.copy(node, inputs);
    const Value first = simplifier.rewrite(node, inputs, lengths_known);
    return node.types.size() == 1 ? std::vector{first} : outputs_of(first);
  });
  return rewriter.mapped(program);
}

}  // namespace bivy
