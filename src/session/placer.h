#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/device.h"
#include "graph/graph.h"
#include "session/cluster_spec.h"

namespace bivy::session {

/// Gives each node one of its task's devices, such as "gpu:0", or "" for the CPU. An op that names none follows its
/// inputs, and a lookup follows its table.
std::vector<std::string> units_of(const Graph& graph);
std::map<std::string, std::string> units_of_variables(const Graph& graph, const std::vector<std::string>& of_nodes);

/// Gives each node a task. A node's place depends only on earlier ones, so it stays as the graph grows, and clients
/// with the same graph agree.
class Placer {
 public:
  /// `home` narrows the choice for ops that are left to the placer.
  Placer(std::vector<Task> tasks, const Device& home);

  /// Places the nodes that are new. A variable that a task `held` already stays there.
  void extend(const Graph& graph, const std::multimap<std::string, int>& held);

  const std::vector<int>& of_nodes() const { return of_nodes_; }
  const std::map<std::string, int>& of_variables() const { return of_variables_; }

 private:
  std::vector<int> allowed(const Device& device, int id) const;
  int place_variable(const Variable& variable, std::vector<int> choices, const std::multimap<std::string, int>& held);
  int place_op(const Graph& graph, const Node& node, const std::vector<int>& choices) const;

  std::vector<Task> tasks_;
  std::vector<int> home_;
  std::vector<int> of_nodes_;
  /// Whether a node is made of constants alone, and so says nothing about where its users belong.
  std::vector<bool> fixed_;
  std::map<std::string, int> of_variables_;
  std::vector<int64_t> bytes_;
};

}  // namespace bivy::session
