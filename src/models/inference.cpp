#include "models/inference.h"

#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"
#include "models/network.h"
#include "models/results.h"
#include "params/saved_lookups.h"

namespace bivy::models {
namespace {

/// For each node, whether the weights alone decide it, shape and all.
std::vector<bool> settled_nodes(const Graph& graph) {
  std::vector<bool> settled(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    settled[id] = node.op != Op::Input && node.op != Op::Extent && node.types.size() == 1 && node.op != Op::Scan &&
                  node.op != Op::Cond && fixed_extents(node.types[0].shape) &&
                  std::ranges::all_of(node.inputs, [&](Port input) { return settled[input.node]; });
  }
  return settled;
}

/// A product of rows and weights, and then a scale and a shift for each of its channels, as batch norm is in use.
struct Affine {
  Value product;
  std::optional<Value> scale;
  std::optional<Value> shift;

  Affine then(Op op, const Value& by) const {
    const auto combined = [&](const std::optional<Value>& old, double neutral) {
      return by.graph().add(op, {old.value_or(ops::zeros_like(by) + neutral), by});
    };
    if (op == Op::Add || op == Op::Sub) return {product, scale, combined(shift, 0)};
    return {product, combined(scale, 1), shift ? combined(shift, 0) : shift};
  }

  Value folded() const {
    Value result = product;
    if (scale) {
      const Node node = product.node();
      const Value weight = product.operand(1);
      Shape along(weight.rank(), 1);
      along[node.op == Op::Matmul ? 1 : 0] = product.shape().back();
      result =
          product.graph().add(node.op, {product.operand(0), weight * ops::reshape(*scale, along)}, node.attributes);
    }
    return shift ? result + *shift : result;
  }
};

/// How many of an op's first operands may be the Affine that it extends.
size_t sides_to_extend(Op op) { return op == Op::Add || op == Op::Mul ? 2 : op == Op::Sub || op == Op::Div ? 1 : 0; }

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.graph.size());
  for (const int id : program.nodes()) {
    for (const Port input : program.graph.node(id).inputs) ++uses[input.node];
  }
  for (const Value& fetch : program.fetches) ++uses[fetch.port().node];
  return uses;
}

/// Moves each such scale into the weights.
Program fold_scales(const Program& program) {
  const Graph& graph = program.graph;
  const std::vector<bool> settled = settled_nodes(graph);
  const std::vector<int> uses = count_uses(program);

  Rewriter rewriter(graph);
  const auto per_channel = [&](Port port) -> std::optional<Value> {
    const Value value = graph.value(port);
    if (value.node().op != Op::Broadcast || !settled[value.operand(0).port().node]) return std::nullopt;
    const Value source = rewriter.mapped(value.operand(0).port());
    if (product(source.shape()) != source.shape().back()) return std::nullopt;
    return ops::broadcast(ops::reshape(source, {-1}), {value.shape().back()});
  };
  std::map<int, Affine> chains;
  rewriter.apply(program.nodes(), [&](int id, const Node& node, const std::vector<Value>& inputs) {
    for (size_t side = 0; side < sides_to_extend(node.op); ++side) {
      const auto chain = chains.find(node.inputs[side].node);
      if (chain == chains.end() || uses[chain->first] != 1) continue;
      if (const std::optional<Value> by = per_channel(node.inputs[1 - side])) {
        return std::vector{chains.emplace(id, chain->second.then(node.op, *by)).first->second.folded()};
      }
    }
    std::vector<Value> copies = rewriter.copy(node, inputs);
    const bool is_product = node.op == Op::Convolution || (node.op == Op::Matmul && copies[0].rank() == 2);
    if (is_product && settled[node.inputs[1].node]) chains.emplace(id, Affine{copies[0]});
    return copies;
  });
  return rewriter.mapped(program);
}

/// Replaces the weights, and whatever follows from them alone, by constants. Views stay, since they cost nothing.
Program with_constants(const Program& program, TensorMap& weights, Backend& backend) {
  const Graph& graph = program.graph;
  const std::vector<bool> settled = settled_nodes(graph);
  std::vector<bool> needed(graph.size());
  for (const Value& fetch : program.fetches) needed[fetch.port().node] = true;
  std::vector<int> kept;
  std::vector<Value> computed;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    kept.insert(kept.begin(), id);
    const Node& node = graph.node(id);
    const Form form = primitive(node.op).form;
    if (settled[id] && form != Form::View && form != Form::Source) {
      computed.push_back(graph.value({id, 0}));
    } else {
      for (const Port input : node.inputs) needed[input.node] = true;
    }
  }
  std::map<int, Tensor> constants;
  if (!computed.empty()) {
    exec::Function function(computed, {}, {backend, weights});
    for (size_t i = 0; const Tensor& value : function.run({})) constants[computed[i++].port().node] = value.clone();
  }

  Program result;
  std::map<int, int> new_ids;
  const auto mapped = [&](Port port) { return result.graph.value({new_ids.at(port.node), port.output}); };
  for (const int id : kept) {
    const Node& node = graph.node(id);
    const Graph::Context like_old(result.graph, node.scope, "");
    if (node.op == Op::Read) constants[id] = weights.at(node.get<std::string>("variable"));
    std::vector<Value> inputs;
    if (!constants.contains(id)) std::ranges::transform(node.inputs, std::back_inserter(inputs), mapped);
    const Value made = constants.contains(id) ? result.graph.constant(constants[id])
                                              : result.graph.add(node.op, inputs, node.attributes);
    new_ids[id] = made.port().node;
  }
  for (const Value& fetch : program.fetches) result.fetches.push_back(mapped(fetch.port()));
  return result;
}

// Rows mix wherever workers that shared them would have to talk. Random numbers follow a row's place.
bool needs_whole_batch(const Program& program) try {
  const auto follows_batch = [&](int id) {
    const Node& node = program.graph.node(id);
    return node.op == Op::Random || (node.op == Op::Extent && product(node.get<Shape>("shape")).mentions(kBatch));
  };
  if (std::ranges::any_of(program.nodes(), follows_batch)) return true;
  const Program split = split_batch(program, /*own_statistics=*/false);
  return std::ranges::any_of(split.nodes(), [&](int id) {
    const Op op = split.graph.node(id).op;
    return op == Op::AllReduce || op == Op::AllGather;
  });
} catch (const InputError&) {
  return true;
}

}  // namespace

Inference::Inference(const Graph& graph, TensorMap weights, Backend& backend) {
  const std::vector<std::string> names = outputs_by_row(graph);
  const std::shared_ptr<params::SavedLookups> lookups = lookups_of(graph, names, weights, backend);
  std::vector<Value> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) outputs.push_back((lookups ? lookups->graph() : graph).output(name));
  const Program given = prepare(extract_program(outputs, {}), /*split=*/false, {});
  mixes_rows_ = fixed_batch(graph) || needs_whole_batch(given);

  const Program frozen = with_constants(fold_scales(given), with_random_keys(graph, names, weights), backend);
  for (size_t i = 0; i < names.size(); ++i) frozen.graph.set_output(names[i], frozen.fetches[i]);
  // An input that only tells the batch's length has been left behind.
  const std::vector<GraphInput> used = inputs_of(frozen.graph);
  for (const auto& [name, type] : inputs_of(graph)) {
    if (std::ranges::count(used, name, &GraphInput::name) == 0) frozen.graph.input(name, type.shape, type.dtype);
  }
  forward_.emplace(frozen.graph, names, no_variables_, backend, lookups);
  if (!mixes_rows_) forward_->round_batches();
}

}  // namespace bivy::models
