#include "nn/row_weights.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"
#include "graph/ops.h"
#include "nn/batch_parts.h"

namespace bivy::nn {
namespace {

using namespace ops;

/// The rank, if it has no rows.
size_t axis_of_rows(const Shape& shape) {
  return std::ranges::find_if(shape, [](const Dim& length) { return length.mentions(kBatch); }) - shape.begin();
}

bool has_rows(const Shape& shape) { return axis_of_rows(shape) < shape.size(); }

// Rows meet only in sums over them and in their number, so those are all that must change.
class RowWeigher {
 public:
  explicit RowWeigher(const Value& weights) : graph_(weights.graph()), weights_(weights) {}

  Value weigh(const Value& loss) {
    for (const int id : graph_.ancestors({&loss, 1})) {
      const Node node = graph_.node(id);  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
      const Graph::Context like_old(graph_, node.scope, node.device);
      follow_rows(id, node);
      if (node.scope.ends_with("batch_statistics") || node.op == Op::Assign) continue;
      if (const std::optional<Value> changed = rewrite(node)) weighted_.emplace(id, *changed);
    }
    return mapped(loss.port());
  }

 private:
  Value mapped(Port port) const {
    return weighted_.contains(port.node) ? weighted_.at(port.node).sibling(port.output) : graph_.value(port);
  }

  // An axis of batch * steps may have been flattened from either order.
  void follow_rows(int id, const Node& node) {
    const Shape& shape = node.types[0].shape;
    if (!has_rows(shape)) return;
    const size_t axis = axis_of_rows(shape);
    if (shape[axis] == kBatch) runs_.emplace(id, 1);
    for (const Port input : node.inputs) {
      const Shape& from = graph_.type(input).shape;
      if (!has_rows(from) || !runs_.contains(input.node)) continue;
      if (node.op == Op::Reshape) {
        const Dim elements = runs_.at(input.node) * product(from, axis_of_rows(from) + 1);
        if (const std::optional<Dim> run = elements.divided_by(product(shape, axis + 1))) runs_.emplace(id, *run);
      } else if (from[axis_of_rows(from)] == shape[axis]) {
        runs_.emplace(id, runs_.at(input.node));
      }
    }
  }

  Value times_weights(Port port) const {
    const Value x = cast(mapped(port), DType::Float32);
    const Shape shape = x.shape();  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
    const size_t axis = axis_of_rows(shape);
    const Dim per_row = shape[axis].divided_by(kBatch).value();
    const Dim run = runs_.contains(port.node) ? runs_.at(port.node) : per_row;
    Shape along(shape.size(), 1);
    along[axis] = shape[axis];
    return x * reshape(broadcast(expand_dims(weights_, 1), {per_row.divided_by(run).value(), kBatch, run}), along);
  }

  std::optional<Value> rewrite(const Node& node) const {
    const Type& type = node.types[0];
    if (node.op == Op::Extent) {
      const std::optional<Dim> per_row = product(node.get<Shape>("shape")).divided_by(kBatch);
      if (!per_row) return std::nullopt;
      const Value total = sum(weights_);
      return where(equal(total, 0), 1, total) * extent(graph_, *per_row);
    }
    std::vector<Value> inputs;
    bool is_promoted = false;
    for (const Port input : node.inputs) {
      // A count is no longer whole once it is weighted. Where it numbers rows, it stays as it was.
      const bool was_whole = mapped(input).dtype() != graph_.type(input).dtype;
      const bool numbers_rows = was_whole && has_rows(type.shape) && node.op != Op::Cast;
      inputs.push_back(numbers_rows ? graph_.value(input) : mapped(input));
      is_promoted = is_promoted || (was_whole && !numbers_rows);
    }
    if ((node.op == Op::Sum || node.op == Op::Matmul) && has_rows(inputs[0].shape()) && !has_rows(type.shape)) {
      inputs[0] = times_weights(node.inputs[0]);
    }
    if (std::ranges::equal(inputs, node.inputs, {}, &Value::port)) return std::nullopt;
    if (is_promoted && node.op == Op::Cast && type.dtype != DType::Bool) return inputs[0];
    for (Value& input : inputs) {
      if (is_promoted && input.dtype() != DType::Bool) input = cast(input, DType::Float32);
    }
    return graph_.add(node.op, inputs, node.attributes, node.after);
  }

  Graph graph_;
  Value weights_;
  std::map<int, Value> weighted_;
  /// For each node that has rows: how many neighbours along their axis belong to one row.
  std::map<int, Dim> runs_;
};

}  // namespace

Value with_row_weights(const Value& loss, const Value& weights) {
  if (const std::optional<std::string> layer = optim::row_use(loss).mixing_layer) {
    throw InputError(
        "--weight needs a loss that adds up over rows, but this one mixes the rows of a batch{}. Leave out --weight, "
        "and weigh the rows in your own loss.",
        layer->empty() || layer == "loss" ? "" : " in " + quote(*layer));
  }
  return RowWeigher(weights).weigh(loss);
}

}  // namespace bivy::nn
