#include "models/splicing.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace bivy::models {
namespace {

Graph spliced_whole(const Graph& old, const Splice& how) {
  const Graph graph;
  for (const auto& [name, variable] : old.variables()) graph.declare(variable);
  for (const auto& [name, value] : splice(old, graph, how)) graph.set_output(name, value);
  return graph;
}

std::vector<bool> used_nodes(const Graph& graph) {
  std::vector<bool> is_used(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    for (const Port input : graph.node(id).inputs) is_used[input.node] = true;
    for (const int earlier : graph.node(id).after) is_used[earlier] = true;
  }
  for (const auto& [name, port] : graph.outputs()) is_used[port.node] = true;
  return is_used;
}

/// Declares the variable that they name, too.
Attributes spliced_attributes(Attributes attributes, const Graph& part, const Graph& whole, const Splice& how) {
  for (auto& [name, attribute] : attributes) {
    if (auto* shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, how.dimensions);
    if (auto* body = std::get_if<Subgraph>(&attribute); body != nullptr && !how.dimensions.empty()) {
      *body = std::make_shared<const Graph>(spliced_whole(**body, {.dimensions = how.dimensions}));
    }
    if (name != "variable") continue;
    Variable variable = part.variables().at(std::get<std::string>(attribute));
    if (std::holds_alternative<init::Bits>(variable.initializer)) variable.name = how.key_prefix + variable.name;
    whole.declare(variable);
    attribute = variable.name;
  }
  return attributes;
}

}  // namespace

std::map<std::string, Value> splice(const Graph& part, const Graph& whole, const Splice& how) {
  std::vector<std::optional<Value>> made;
  const auto mapped = [&](Port port) {
    return port.output == 0 ? *made[port.node] : made[port.node]->sibling(port.output);
  };
  const std::vector<bool> is_used = used_nodes(part);
  for (int id = 0; id < part.size(); ++id) {
    const Node& node = part.node(id);
    if (node.op == Op::Read && !is_used[id]) {
      made.emplace_back();
      continue;
    }
    const Graph::Context like_old(whole, node.scope, node.device);
    if (node.op == Op::Input && how.inputs.contains(node.get<std::string>("name"))) {
      made.emplace_back(how.inputs.at(node.get<std::string>("name"))(whole));
      continue;
    }
    std::vector<Value> inputs;
    std::ranges::transform(node.inputs, std::back_inserter(inputs), mapped);
    std::vector<int> after = node.after;
    for (int& earlier : after) earlier = made[earlier]->port().node;
    made.emplace_back(whole.add(node.op, inputs, spliced_attributes(node.attributes, part, whole, how), after));
  }
  std::map<std::string, Value> outputs;
  for (const auto& [name, port] : part.outputs()) outputs.emplace(name, mapped(port));
  return outputs;
}

Graph with_inputs(const Graph& old, const Replacements& replacements) { return spliced_whole(old, {replacements}); }

}  // namespace bivy::models
