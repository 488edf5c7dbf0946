#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/node.h"
#include "graph/variable.h"

namespace bivy {

class Value;

/// A dataflow graph. Nodes are only ever appended, so their numbers are a dependency order.
/// A Graph is a handle: copies name the same graph, and a Value keeps its graph alive.
class Graph {
  struct Contents;

 public:
  /// While it lives, new nodes get a scope and a device.
  class [[nodiscard]] Context {
   public:
    Context(const Graph& graph, std::string scope, std::string device);
    ~Context();
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

   private:
    void swap();

    std::shared_ptr<Contents> contents_;
    std::string scope_;
    std::string device_;
  };

  Graph();

  /// Appends a node, after checking it against its primitive's rules, and gives its first output.
  Value add(Op op, const std::vector<Value>& inputs, Attributes attributes = {}, std::vector<int> after = {}) const;
  Value input(const std::string& name, Shape shape, DType dtype = DType::Float32) const;
  Value constant(Tensor tensor) const;
  Value scalar(double value, DType dtype = DType::Float32) const;
  /// Declares a variable, and gives its value at the start of the step. Declaring the same again shares it.
  Value variable(const Variable& variable) const;
  /// Declares a variable without reading it.
  void declare(const Variable& variable) const;

  /// Nests a layer's name under the current one.
  Context scope(const std::string& name) const;
  /// Such as "/job:ps/task:0/cpu:0". What it leaves out comes from the device around it, or is the placer's choice.
  Context device(const std::string& name) const;
  /// New nodes go wherever `value` does.
  Context colocate(const Value& value) const;
  /// `name` under the current scope, as in "layer1.weight".
  std::string scoped(const std::string& name) const;

  void set_output(const std::string& name, const Value& value) const;
  Value output(std::string_view name) const;
  const std::map<std::string, Port, std::less<>>& outputs() const;

  int size() const;
  const Node& node(int id) const;
  const Type& type(Port port) const { return node(port.node).types.at(port.output); }
  Value value(Port port) const;
  const std::map<std::string, Variable, std::less<>>& variables() const;

  /// The nodes that `roots` need, themselves included, in order.
  std::vector<int> ancestors(std::span<const Value> roots) const;

  friend bool operator==(const Graph&, const Graph&) = default;

 private:
  std::shared_ptr<Contents> contents_;
};

/// A tensor that a graph computes.
class Value {
 public:
  Value(Graph graph, Port port) : graph_(std::move(graph)), port_(port) {}

  const Graph& graph() const { return graph_; }
  Port port() const { return port_; }
  const Node& node() const { return graph_.node(port_.node); }
  const Type& type() const { return graph_.type(port_); }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// An input of the node that makes this value.
  Value operand(size_t index) const { return graph_.value(node().inputs.at(index)); }
  /// Another output of that node.
  Value sibling(int output) const { return graph_.value({port_.node, output}); }

 private:
  Graph graph_;
  Port port_;
};

/// Gives a first value to each of the graph's variables that `values` lacks.
void initialize(const Graph& graph, uint64_t seed, TensorMap& values);

}  // namespace bivy
