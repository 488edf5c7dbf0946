#include "models/network.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "graph/file.h"
#include "models/classes.h"
#include "models/pixels.h"
#include "nn/layers.h"
#include "nn/losses.h"

namespace bivy::models {
namespace {

using namespace ops;

void check_scalar(const Graph& graph, const char* output) {
  if (graph.outputs().contains(output) && graph.output(output).type() != Type{DType::Float32, {}}) {
    throw InputError("the model's {} must be a float32 scalar, but is {}. Take its mean.", output,
                     to_string(graph.output(output).type()));
  }
}

void check_inputs(const Graph& graph) {
  const std::vector<GraphInput> inputs = inputs_of(graph);
  if (std::ranges::count(inputs, kLabel, &GraphInput::name) == std::ssize(inputs)) {
    throw InputError("the model has no input. Give it at least one beside {}.", quote(kLabel));
  }
  for (const auto& [name, type] : inputs) {
    if (type.shape.empty() || type.shape[0] != inputs[0].type.shape[0] ||
        (type.shape[0] != kBatch && type.shape[0].fixed().value_or(0) < 1)) {
      throw InputError("the model's input {} is {}, but every input must have the batch as its first axis.",
                       quote(name), to_string(type));
    }
  }
}

Value either(const Graph& graph, const char* first, const char* second) {
  return graph.output(graph.outputs().contains(first) ? first : second);
}

Graph without_output(const Graph& old, std::string_view output) {
  const Graph graph;
  for (const auto& [name, variable] : old.variables()) graph.declare(variable);
  for (int id = 0; id < old.size(); ++id) {
    const Node& node = old.node(id);
    const Graph::Context like_old(graph, node.scope, node.device);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(graph.value(input));
    graph.add(node.op, inputs, node.attributes, node.after);
  }
  for (const auto& [name, port] : old.outputs()) {
    if (name != output) graph.set_output(name, graph.value(port));
  }
  return graph;
}

Value losses_of(std::string_view name, const Value& scores, const Value& label) {
  if (name == "cross_entropy") return nn::cross_entropy(scores, label);
  if (name == "binary_cross_entropy") return nn::binary_cross_entropy(scores, label);
  if (name == "mse") return nn::squared_error(scores, label);
  if (name == "mae") return nn::absolute_error(scores, label);
  return nn::huber(scores, label);
}

std::optional<Value> probabilities_of(std::string_view loss, const Value& logits) {
  if (loss == "cross_entropy" && logits.rank() == 2) return nn::softmax(logits);
  if (loss != "binary_cross_entropy" || product(logits.shape(), 1) != 1) return std::nullopt;
  const Value column = reshape(logits, {logits.shape()[0], 1});
  return sigmoid(concat({-column, column}, 1));
}

}  // namespace

std::vector<GraphInput> inputs_of(const Graph& graph) {
  std::vector<GraphInput> inputs;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.op != Op::Input) continue;
    const auto& name = node.get<std::string>("name");
    if (std::ranges::count(inputs, name, &GraphInput::name) == 0) inputs.push_back({name, node.types[0]});
  }
  return inputs;
}

std::optional<int64_t> fixed_batch(const Graph& graph) { return inputs_of(graph).at(0).type.shape.at(0).fixed(); }

features::Raw raw_feed(const GraphInput& input, const Paddings& paddings) {
  features::Raw raw{.column = input.name, .input = input.name, .dtype = input.type.dtype};
  if (raw.is_label()) raw.column = input.name.substr(input.name.find('/') + 1);
  Shape shape(input.type.shape.begin() + 1, input.type.shape.end());
  if (const auto padding = paddings.find(input.name); padding != paddings.end() && !shape.empty() && shape[0].name()) {
    raw.dimension = *shape[0].name();
    raw.padding = padding->second.value;
    shape[0] = padding->second.longest;
  }
  const std::optional<Extents> row = fixed_extents(shape);
  if (!row || element_count(*row) == 0) {
    throw InputError(
        "the model's input {} is {}, but every axis after the batch needs a fixed length above 0, unless it was "
        "imported with its padding.",
        quote(input.name), to_string(input.type));
  }
  raw.shape = *row;
  return raw;
}

TrainedModel network(const Graph& graph, TensorMap weights, std::vector<std::string> classes,
                     const Paddings& paddings) {
  check_inputs(graph);
  graph.output(kOutput);
  check_scalar(graph, kLoss);
  check_scalar(graph, kValidationLoss);
  TensorMap first_values;
  TrainedModel trained{{.graph = read_graph(write_graph(graph, &first_values), "the model")}, std::move(weights)};
  trained.weights.merge(first_values);
  for (const auto& [name, variable] : graph.variables()) {
    if (variable.role == Variable::Role::State) {
      trained.weights.erase(name);
    } else if (!trained.weights.contains(name)) {
      trained.weights[name] = initial_value(variable, 0);
    }
  }
  for (const GraphInput& input : inputs_of(graph)) {
    features::Raw& raw = trained.model.preprocessing.raw.emplace_back(raw_feed(input, paddings));
    if (raw.dimension.empty() && image_shape(raw) && rescales_bytes(graph, input.name)) raw.white = 255;
  }
  const Shape scores = either(graph, kProbabilities, kOutput).shape();
  if (scores.size() == 2 && scores[1] == classes.size() && classes.size() > 1 &&
      std::set(classes.begin(), classes.end()).size() == classes.size()) {
    trained.model.preprocessing.label = named_classes(std::move(classes));
  }
  check_whole(trained, "the model");
  return trained;
}

void attach_loss(Graph& graph, std::string_view name) {
  const std::vector<std::string> known = {"cross_entropy", "binary_cross_entropy", "mse", "mae", "huber"};
  if (std::ranges::count(known, name) == 0) {
    throw InputError("there is no loss {}.{} The losses are {}.", quote(name), did_you_mean(name, known),
                     quote_list(known));
  }
  if (graph.outputs().contains(kLoss)) throw InputError("the model has a loss of its own. Leave out model.loss.");
  if (std::ranges::count(inputs_of(graph), kLabel, &GraphInput::name) > 0) {
    throw InputError("the model has an input called {}, which is the name for its target. Rename it.", quote(kLabel));
  }
  // A sigmoid that is fitted to amounts gives an amount, and not a class.
  if (!name.ends_with("cross_entropy") && graph.outputs().contains(kProbabilities))
    graph = without_output(graph, kProbabilities);
  const bool classes = name == "cross_entropy";
  const bool on_logits = name.ends_with("cross_entropy") && graph.outputs().contains(kLogits);
  const Value in_use = graph.output(on_logits ? kLogits : kOutput);
  const Value training = on_logits ? either(graph, kTrainingLogits, kLogits) : either(graph, kTrainingOutput, kOutput);
  if (in_use.dtype() != DType::Float32 || in_use.rank() < (classes ? 2 : 1) ||
      in_use.shape()[0] != inputs_of(graph).at(0).type.shape.at(0) || (classes && in_use.shape().back() == 1)) {
    throw InputError("the loss {} cannot take the model's output, which is {}. Choose another model.loss.", name,
                     to_string(in_use.type()));
  }

  const auto scope = graph.scope("loss");
  const Value label = graph.input(kLabel, {in_use.shape().begin(), in_use.shape().end() - (classes ? 1 : 0)},
                                  classes ? DType::Int64 : DType::Float32);
  graph.set_output(kLoss, mean(losses_of(name, training, label)));
  graph.set_output(kValidationLoss, mean(losses_of(name, in_use, label)));
  if (const std::optional<Value> probabilities = probabilities_of(name, in_use)) {
    graph.set_output(kProbabilities, *probabilities);
  }
}

}  // namespace bivy::models
