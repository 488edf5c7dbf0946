#include "models/keyed_inputs.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy::models {
namespace {

/// Of its first few megabytes.
double deviation_of(const TensorSource& table) {
  if (table.bytes() == 0) return 0;
  const Tensor rows = table.read(table.parts({0, table.rows()})[0]);
  double squares = 0;
  for (const float value : rows.values<float>()) squares += static_cast<double>(value) * value;
  return std::sqrt(squares / static_cast<double>(rows.size()));
}

bool only_moves_elements(Op op) {
  return op == Op::Cast || op == Op::Reshape || op == Op::Broadcast || op == Op::Transpose || op == Op::Slice ||
         op == Op::Pad || op == Op::Concat || op == Op::StopGradient;
}

bool is_zero(Value value) {
  while (only_moves_elements(value.node().op) && value.node().inputs.size() == 1) value = value.operand(0);
  if (value.node().op != Op::Constant) return false;
  const auto& constant = value.node().get<Tensor>("value");
  return constant.size() == 1 && constant.at(0) == 0;
}

class KeyedRewrite {
 public:
  KeyedRewrite(Graph old, const std::set<std::string>& inputs) : old_(std::move(old)), source_(old_.size()) {
    std::vector<Value> outputs;
    for (const auto& [name, port] : old_.outputs()) outputs.push_back(old_.value(port));
    needed_ = old_.ancestors(outputs);
    for (int id = 0; id < old_.size(); ++id) {
      const Node& node = old_.node(id);
      if (node.op != Op::Input) continue;
      if (inputs.contains(node.get<std::string>("name"))) source_[id] = node.get<std::string>("name");
      if (!std::ranges::binary_search(needed_, id)) needed_.insert(std::ranges::lower_bound(needed_, id), id);
    }
    for (const int id : needed_) follow(id);
    for (const Value& output : outputs) {
      if (has_keys(output.port())) refuse(output.port(), "gives them as an output");
    }
    for (const int id : needed_) check_lookup(old_.node(id));
  }

  Graph apply(const TensorSources& weights) {
    for (auto [name, variable] : old_.variables()) {
      if (tables_.contains(name)) {
        variable.shape[0] = 0;
        variable.update = Variable::Update::Lazy;
        variable.initializer = init::Normal{deviation_of(weights.at(name))};
      }
      new_.declare(variable);
    }
    for (const int id : needed_) {
      const Graph::Context like_old(new_, old_.node(id).scope, old_.node(id).device);
      made_.emplace(id, rewritten(id));
    }
    for (const auto& [name, port] : old_.outputs()) new_.set_output(name, mapped(port));
    return new_;
  }

 private:
  bool has_keys(Port port) const { return !source_[port.node].empty(); }
  Value mapped(Port port) const {
    return port.output == 0 ? made_.at(port.node) : made_.at(port.node).sibling(port.output);
  }

  [[noreturn]] void refuse(Port keys, std::string_view use) const {
    throw InputError(
        "inputs.{} has keyed columns, so the model may only look their ids up in an embedding, with 0 as the padding, "
        "but it {}. Change the model, or give the columns another encoding.",
        source_[keys.node], use);
  }

  /// The name of the variable, if the node looks rows up in a matrix of parameters.
  std::optional<std::string> table_of(const Node& node) const {
    if (node.op != Op::Take || node.get<int64_t>("axis") != 0 || old_.node(node.inputs[0].node).op != Op::Read)
      return {};
    const Variable& table = old_.variables().at(old_.node(node.inputs[0].node).get<std::string>("variable"));
    const bool suits =
        table.shape.size() == 2 && table.dtype == DType::Float32 && table.role == Variable::Role::Parameter;
    return suits ? std::optional(table.name) : std::nullopt;
  }

  void follow(int id) {
    const Node& node = old_.node(id);
    const auto keys = std::ranges::find_if(node.inputs, [this](Port input) { return has_keys(input); });
    if (keys == node.inputs.end()) return;
    const auto is_keys_or_padding = [this](Port input) { return has_keys(input) || is_zero(old_.value(input)); };
    const bool are_all = std::ranges::all_of(node.inputs, is_keys_or_padding);
    const bool picks_keys = node.op == Op::Take && !has_keys(node.inputs[1]);
    if (picks_keys || (only_moves_elements(node.op) && are_all && node.types[0].dtype != DType::Bool)) {
      source_[id] = source_[keys->node];
    } else if (const std::optional<std::string> table = table_of(node)) {
      tables_.emplace(*table, *keys);
    } else if (node.op != Op::Cast && (node.op != Op::Equal || !are_all)) {
      refuse(*keys, "gives them to the op " + std::string(primitive(node.op).name));
    }
  }

  void check_lookup(const Node& node) const {
    for (const Port input : node.inputs) {
      if (old_.node(input.node).op != Op::Read) continue;
      const auto table = tables_.find(old_.node(input.node).get<std::string>("variable"));
      if (table == tables_.end() || (table_of(node) && has_keys(node.inputs[1]))) continue;
      refuse(table->second, "uses their table " + quote(table->first) + " in another way too");
    }
  }

  Value rewritten(int id) const {
    const Node& node = old_.node(id);
    if (node.op == Op::Input && has_keys({id})) {
      return new_.input(node.get<std::string>("name"), node.types[0].shape, DType::Int64);
    }
    if (node.op == Op::Cast && has_keys({id})) return mapped(node.inputs[0]);
    const bool takes_keys =
        node.op != Op::Take && std::ranges::any_of(node.inputs, [this](Port input) { return has_keys(input); });
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs)
      inputs.push_back(takes_keys ? ops::cast(mapped(input), DType::Int64) : mapped(input));
    std::vector<int> after = node.after;
    for (int& earlier : after) earlier = made_.at(earlier).port().node;
    return new_.add(node.op, inputs, node.attributes, after);
  }

  Graph old_;
  Graph new_;
  std::vector<int> needed_;
  /// For each node that holds keys, an input that they are from.
  std::vector<std::string> source_;
  /// Each with some keys that are looked up in it.
  std::map<std::string, Port> tables_;
  std::map<int, Value> made_;
};

}  // namespace

Graph with_keyed_inputs(const Graph& network, const std::set<std::string>& inputs, const TensorSources& weights) {
  return KeyedRewrite(network, inputs).apply(weights);
}

}  // namespace bivy::models
