#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "onnx/model_file.h"

namespace bivy::onnx {
namespace {

// A node also takes what its subgraphs take from around them.
std::vector<std::string_view> names_taken(const FileNode& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const FileGraph* graph : subgraphs_of(node)) {
    std::set<std::string_view> own;
    for (const Declaration& input : graph->inputs) own.insert(input.name);
    for (const auto& [name, tensor] : graph->initializers) own.insert(name);
    for (const FileNode& inner : graph->nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
    const auto take = [&](std::string_view name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const FileNode& inner : graph->nodes) std::ranges::for_each(names_taken(inner), take);
    for (const Declaration& output : graph->outputs) take(output.name);
  }
  return names;
}

std::map<std::string_view, const FileNode*> makers_in(const FileGraph& graph) {
  std::map<std::string_view, const FileNode*> makers;
  for (const FileNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty() && !makers.emplace(name, &node).second) {
        throw InputError("two nodes give {}. Export the model again.", quote(name));
      }
    }
  }
  return makers;
}

}  // namespace

std::vector<const FileNode*> needed_nodes(const FileGraph& graph, const std::vector<Declaration>& outputs) {
  struct Visit {
    const FileNode* node;
    std::vector<std::string_view> left;
  };
  const std::map<std::string_view, const FileNode*> makers = makers_in(graph);
  std::map<const FileNode*, bool> finished;
  std::vector<const FileNode*> order;
  std::vector<Visit> path = {{nullptr, {}}};  // not the call stack, which a long chain would overflow
  for (const Declaration& output : outputs) path[0].left.push_back(output.name);
  while (path.size() > 1 || !path[0].left.empty()) {
    Visit& visit = path.back();
    if (visit.left.empty()) {
      finished[visit.node] = true;
      order.push_back(visit.node);
      path.pop_back();
      continue;
    }
    const auto maker = makers.find(visit.left.back());
    visit.left.pop_back();
    if (maker == makers.end()) continue;
    if (const auto [seen, fresh] = finished.emplace(maker->second, false); fresh) {
      path.push_back({maker->second, names_taken(*maker->second)});
    } else if (!seen->second) {
      throw InputError("the graph has a cycle through {}. Export the model again.", describe(*maker->second));
    }
  }
  return order;
}

std::vector<const FileGraph*> subgraphs_of(const FileNode& node) {
  std::vector<const FileGraph*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const FileGraph>>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

std::string describe(const FileNode& node) {
  const std::string op = quote(node.op);
  return fmt::format("{} {}", op.substr(1, op.size() - 2),
                     quote(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name));
}

}  // namespace bivy::onnx
