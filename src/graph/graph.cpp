#include "graph/graph.h"

#include <deque>
#include <set>
#include <utility>

#include "base/text.h"
#include "graph/device.h"
#include "graph/primitives/primitive.h"

namespace bivy {

struct Graph::Contents {
  std::deque<Node> nodes;  // a deque, so that references to nodes last
  std::map<std::string, Variable, std::less<>> variables;
  std::map<std::string, Port, std::less<>> reads;
  std::map<std::string, Port, std::less<>> outputs;
  std::set<std::string> run_time_lengths;
  std::string scope;
  std::string device;
};

Graph::Context::Context(const Graph& graph, std::string scope, std::string device)
    : contents_(graph.contents_), scope_(std::move(scope)), device_(std::move(device)) {
  swap();
}

Graph::Context::~Context() { swap(); }

void Graph::Context::swap() {
  std::swap(scope_, contents_->scope);
  std::swap(device_, contents_->device);
}

Graph::Graph() : contents_(std::make_shared<Contents>()) {}

Value Graph::add(Op op, const std::vector<Value>& inputs, Attributes attributes, std::vector<int> after) const {
  Node node{.op = op,
            .attributes = std::move(attributes),
            .after = std::move(after),
            .scope = contents_->scope,
            .device = contents_->device};
  for (const Value& input : inputs) {
    if (input.graph() != *this) throw InputError("{}: its inputs belong to different graphs.", primitive(op).name);
    node.inputs.push_back(input.port());
  }
  for (const int earlier : node.after) {
    if (earlier < 0 || earlier >= size()) throw InputError("{}: it follows no earlier node.", primitive(op).name);
  }
  node.types = infer_types(*this, node);
  if (op == Op::Unique) {
    const bool is_new = contents_->run_time_lengths.insert(node.get<std::string>("length")).second;
    Draft{*this, node}.require(is_new, "its length needs a name of its own");
  }
  contents_->nodes.push_back(std::move(node));
  return value({size() - 1, 0});
}

Value Graph::input(const std::string& name, Shape shape, DType dtype) const {
  return add(Op::Input, {}, {{"name", name}, {"dtype", dtype}, {"shape", std::move(shape)}});
}

Value Graph::constant(Tensor tensor) const { return add(Op::Constant, {}, {{"value", std::move(tensor)}}); }

Value Graph::scalar(double value, DType dtype) const { return constant(Tensor::scalar(dtype, value)); }

void Graph::declare(const Variable& variable) const {
  element_count(variable.shape);
  const auto* given = std::get_if<Tensor>(&variable.initializer);
  if (given != nullptr && (given->dtype() != variable.dtype || given->shape() != variable.shape)) {
    throw InputError("variable {}: its first value does not have its type and shape.", quote(variable.name));
  }
  const auto [declared, is_new] = contents_->variables.try_emplace(variable.name, variable);
  if (!is_new && declared->second != variable) {
    throw InputError("variable {} is already declared in another way. Give one of the two another name.",
                     quote(variable.name));
  }
}

Value Graph::variable(const Variable& variable) const {
  declare(variable);
  auto read = contents_->reads.find(variable.name);
  if (read == contents_->reads.end()) {
    read = contents_->reads.emplace(variable.name, add(Op::Read, {}, {{"variable", variable.name}}).port()).first;
  }
  return value(read->second);
}

Graph::Context Graph::scope(const std::string& name) const { return {*this, scoped(name), contents_->device}; }

Graph::Context Graph::device(const std::string& name) const {
  return {*this, contents_->scope, Device::parse(name).within(Device::parse(contents_->device)).text()};
}

Graph::Context Graph::colocate(const Value& value) const {
  if (value.graph() != *this) throw InputError("colocate: the value belongs to another graph.");
  return {*this, contents_->scope, Device{.beside = value.port().node}.text()};
}

std::string Graph::scoped(const std::string& name) const {
  return contents_->scope.empty() ? name : contents_->scope + "." + name;
}

void Graph::set_output(const std::string& name, const Value& value) const {
  if (value.graph() != *this) throw InputError("output {} belongs to another graph.", quote(name));
  contents_->outputs[name] = value.port();
}

Value Graph::output(std::string_view name) const {
  const auto found = contents_->outputs.find(name);
  if (found == contents_->outputs.end()) throw InputError("the graph has no output called {}.", quote(name));
  return value(found->second);
}

const std::map<std::string, Port, std::less<>>& Graph::outputs() const { return contents_->outputs; }

int Graph::size() const { return static_cast<int>(contents_->nodes.size()); }

const Node& Graph::node(int id) const { return contents_->nodes.at(id); }

Value Graph::value(Port port) const {
  if (port.node < 0 || port.node >= size() || port.output < 0 || port.output >= std::ssize(node(port.node).types)) {
    throw InputError("the graph has no output {} of node {}.", port.output, port.node);
  }
  return {*this, port};
}

const std::map<std::string, Variable, std::less<>>& Graph::variables() const { return contents_->variables; }

std::vector<int> Graph::ancestors(std::span<const Value> roots) const {
  std::vector<bool> needed(size());
  for (const Value& root : roots) {
    if (root.graph() != *this) throw InputError("the values asked for belong to different graphs.");
    needed[root.port().node] = true;
  }
  std::vector<int> ids;
  for (int id = size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    ids.push_back(id);
    for (const Port input : node(id).inputs) needed[input.node] = true;
    for (const int earlier : node(id).after) needed[earlier] = true;
  }
  return {ids.rbegin(), ids.rend()};
}

void initialize(const Graph& graph, uint64_t seed, TensorMap& values) {
  for (const auto& [name, variable] : graph.variables()) {
    if (!values.contains(name)) values.emplace(name, initial_value(variable, seed));
  }
}

}  // namespace bivy
