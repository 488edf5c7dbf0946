#include "graph/gradient.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

bool is_row_lookup(const Node& node) { return node.op == Op::Take && node.get<int64_t>("axis") == 0; }

// Every plain read of a variable gives the same tensor, so they share one gradient.
class Accumulator {
 public:
  Gradient& of(const Value& value) {
    Port port = value.port();
    if (const Node& node = value.node(); node.op == Op::Read && node.after.empty()) {
      port = first_reads_.try_emplace(node.get<std::string>("variable"), port).first->second;
    }
    return gradients_.try_emplace(port, value).first->second;
  }

 private:
  std::map<std::string, Port> first_reads_;
  std::map<Port, Gradient> gradients_;
};

// Which nodes carry a gradient towards one of `values`.
std::vector<bool> on_the_way(const Graph& graph, const std::vector<Value>& values, Accumulator& accumulator) {
  std::vector<const Gradient*> wanted;
  wanted.reserve(values.size());
  for (const Value& value : values) wanted.push_back(&accumulator.of(value));
  std::vector<bool> carries(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const bool passes = primitive(node.op).gradient != nullptr &&
                        std::ranges::any_of(node.inputs, [&](Port input) { return carries[input.node]; });
    carries[id] = node.types[0].dtype == DType::Float32 &&
                  (passes || std::ranges::count(wanted, &accumulator.of(graph.value({id, 0}))) > 0);
  }
  return carries;
}

}  // namespace

void Gradient::add(const Value& dense) {
  BIVY_CHECK(dense.type() == of_.type());
  dense_ = dense_ ? *dense_ + dense : dense;
}

void Gradient::add(const Rows& rows) { lookups_.push_back(rows); }

Rows Gradient::distinct_rows() const {
  BIVY_CHECK(sparse());
  std::vector<Value> flat_ids;
  flat_ids.reserve(lookups_.size());
  for (const Rows& lookup : lookups_) flat_ids.push_back(ops::reshape(lookup.ids, {product(lookup.ids.shape())}));
  if (std::ranges::count(flat_ids, DType::Int64, &Value::dtype) > 0) {
    for (Value& ids : flat_ids) ids = ops::cast(ids, DType::Int64);
  }
  const ops::Distinct distinct = ops::unique(ops::concat(flat_ids, 0));

  Type type = of_.type();
  type.shape[0] = distinct.ids.shape()[0];
  Value sums = ops::zeros(of_.graph(), type);
  Dim start = 0;
  for (const Rows& lookup : lookups_) {
    const Dim count = product(lookup.ids.shape());
    const Value positions = ops::reshape(ops::slice(distinct.positions, 0, start, count), lookup.ids.shape());
    sums = ops::scatter_add(sums, positions, lookup.values);
    start = start + count;
  }
  return {distinct.ids, sums};
}

Value Gradient::dense() const {
  Value total = dense_ ? *dense_ : ops::zeros_like(of_);
  for (const Rows& lookup : lookups_) total = ops::scatter_add(total, lookup.ids, lookup.values);
  return total;
}

std::vector<Gradient> gradients(const Value& loss, const std::vector<Value>& values) {
  if (loss.type() != Type{DType::Float32, {}}) {
    throw InputError("gradients: the loss must be a float32 scalar, but got {}. Take its mean or its sum.",
                     to_string(loss.type()));
  }
  const Graph& graph = loss.graph();
  for (const Value& value : values) {
    if (value.graph() != graph) throw InputError("gradients: the values belong to another graph than the loss.");
  }
  Accumulator accumulator;
  const std::vector<bool> carries = on_the_way(graph, values, accumulator);
  accumulator.of(loss).add(graph.scalar(1));

  const std::vector<int> forward = graph.ancestors({&loss, 1});
  for (const int id : std::views::reverse(forward)) {
    const Node& node = graph.node(id);
    const Value y = graph.value({id, 0});
    const auto rule = primitive(node.op).gradient;
    if (!carries[id] || rule == nullptr || accumulator.of(y).empty()) continue;
    const Graph::Context like_forward(graph, node.scope, node.device);
    const Value dy = accumulator.of(y).dense();
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!carries[node.inputs[input].node]) continue;
      Gradient& target = accumulator.of(y.operand(input));
      if (is_row_lookup(node)) {
        target.add(Rows{y.operand(1), dy});
      } else {
        target.add(rule({y, dy, input}));
      }
    }
  }

  std::vector<Gradient> result;
  result.reserve(values.size());
  for (const Value& value : values) result.push_back(accumulator.of(value));
  return result;
}

}  // namespace bivy
