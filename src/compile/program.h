#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace bivy {

/// A step as a pure function. Its graph has no assignments and no `after`: every read sees the state from before the
/// step, and `updates` gives the state after it.
struct Program {
  Graph graph;
  std::vector<Value> fetches;
  std::map<std::string, Value> updates;

  /// The nodes that the fetches and updates need, in order.
  std::vector<int> nodes() const;
};

/// The program that computes `fetches`, and makes every assignment that they or `targets` need.
Program extract_program(const std::vector<Value>& fetches, const std::vector<Value>& targets);

/// The one mechanism behind all passes: builds a new graph from an old one, node by node.
class Rewriter {
 public:
  /// Gives the new values that stand for an old node's outputs.
  using Rule = std::function<std::vector<Value>(int id, const Node& node, std::vector<Value> inputs)>;

  explicit Rewriter(Graph old);

  const Graph& graph() const { return new_; }
  /// Applies `rule` to each of `nodes`, under the node's own scope and device.
  void apply(const std::vector<int>& nodes, const Rule& rule);
  /// What stands for an old value, once its node has been visited.
  const Value& mapped(Port old) const { return mapped_.at(old.node).at(old.output); }
  Program mapped(const Program& old) const;

  /// Adds a node like `node`.
  std::vector<Value> copy(const Node& node, const std::vector<Value>& inputs) const;

 private:
  Graph old_;
  Graph new_;
  std::map<int, std::vector<Value>> mapped_;
};

/// All the outputs of the node that makes `first`.
std::vector<Value> outputs_of(const Value& first);

}  // namespace bivy
