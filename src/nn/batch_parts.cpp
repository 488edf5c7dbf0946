#include "nn/batch_parts.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "graph/ops.h"

namespace bivy::optim {
namespace {

using namespace ops;

bool counts_rows(const Shape& shape) { return product(shape).mentions(kBatch); }

/// Not so [batch, batch], which pairs rows, nor [batch - 1], which shifts them.
bool is_alike_for_each_row(const Shape& shape) {
  const std::optional<Dim> per_row = product(shape).divided_by(kBatch);
  return !counts_rows(shape) || (per_row && !per_row->mentions(kBatch));
}

/// Whether the node's result has lost the rows of its inputs, or is their number.
bool is_total(const Graph& graph, const Node& node) {
  if (node.op == Op::Extent) return counts_rows(node.get<Shape>("shape"));
  if (node.op == Op::Scan || node.op == Op::Cond || counts_rows(node.types[0].shape)) return false;
  return std::ranges::any_of(node.inputs, [&](Port input) { return counts_rows(graph.type(input).shape); });
}

bool joins_rows(const Graph& body);

bool mixes_rows(const Graph& graph, const Node& node) {
  const auto shape = [&](size_t input) -> const Shape& { return graph.type(node.inputs[input]).shape; };
  if (!std::ranges::all_of(node.types, is_alike_for_each_row, &Type::shape)) return true;
  switch (node.op) {
    case Op::Extent:
      return !is_alike_for_each_row(node.get<Shape>("shape"));
    case Op::Sum:
    case Op::Matmul:
      return false;
    case Op::Take:
    case Op::ScatterAdd:
    case Op::ScatterSet:
      return shape(0)[node.get<int64_t>("axis")].mentions(kBatch) || is_total(graph, node);
    case Op::Argsort:
      return shape(0).back().mentions(kBatch);
    case Op::Convolution:
      return product(shape(0), 1).mentions(kBatch);
    case Op::Scan: {
      const int64_t states = node.get<int64_t>("states");
      const bool carries = states > 0 || node.get<int64_t>("sums") > 0;
      return (carries && shape(states)[0].mentions(kBatch)) || joins_rows(*node.get<Subgraph>("body"));
    }
    case Op::Cond:
      return joins_rows(*node.get<Subgraph>("yes")) || joins_rows(*node.get<Subgraph>("no"));
    default:
      return is_total(graph, node);
  }
}

bool joins_rows(const Graph& body) {
  return std::ranges::any_of(std::views::iota(0, body.size()),
                             [&](int id) { return is_total(body, body.node(id)) || mixes_rows(body, body.node(id)); });
}

/// Follows the totals through a loss.
class TotalFlow {
 public:
  struct Facts {
    bool is_total = false;
    /// These say what the node depends on, itself included.
    bool on_parameters = false;
    bool on_totals = false;
    bool on_learned_totals = false;
  };

  explicit TotalFlow(const Value& loss) : graph_(loss.graph()) {
    // By inputs alone, since the updates of buffers that the loss waits for are no part of its value.
    for (std::vector<int> waiting = {loss.port().node}; !waiting.empty();) {
      const int id = waiting.back();
      waiting.pop_back();
      if (!facts_.try_emplace(id).second) continue;
      for (const Port input : graph_.node(id).inputs) waiting.push_back(input.node);
    }
    for (auto& [id, facts] : facts_) facts = visit(graph_.node(id));
    for (const auto& [id, facts] : facts_) {
      // One pass over the parts adds up these totals, so none of them can wait for another.
      if (needs_whole(facts) && any_input(graph_.node(id), &Facts::on_totals)) note_mixing(graph_.node(id));
    }
  }

  const RowUse& use() const { return use_; }
  /// By node, in order.
  const std::map<int, Facts>& facts() const { return facts_; }
  /// Whether it is a total for which a part's own, scaled up, cannot stand in.
  bool needs_whole(const Facts& facts) const { return facts.is_total && !(facts.on_parameters && use_.is_linear); }

 private:
  bool any_input(const Node& node, bool Facts::* fact) const {
    return std::ranges::any_of(node.inputs, [&](Port input) { return facts_.at(input.node).*fact; });
  }

  void note_mixing(const Node& node) {
    if (!use_.mixing_layer) use_.mixing_layer = node.scope;
  }

  Facts visit(const Node& node) {
    const bool is_statistic = node.scope.ends_with("batch_statistics");
    if (is_statistic && !use_.batch_norm) use_.batch_norm = node.scope.substr(0, node.scope.rfind('.'));
    if (!is_statistic && mixes_rows(graph_, node)) note_mixing(node);

    const bool is_parameter = node.op == Op::Read && graph_.variables().at(node.get<std::string>("variable")).role ==
                                                         Variable::Role::Parameter;
    Facts facts{.is_total = !is_statistic && is_total(graph_, node),
                .on_parameters = is_parameter || any_input(node, &Facts::on_parameters)};
    // A draw takes the batch's length only to number its elements.
    facts.on_totals = facts.is_total || (node.op != Op::Random && any_input(node, &Facts::on_totals));
    const bool takes_learned = any_input(node, &Facts::on_learned_totals);
    facts.on_learned_totals = takes_learned || (facts.is_total && facts.on_parameters);
    if (takes_learned && counts_rows(node.types[0].shape)) note_mixing(node);
    if (takes_learned && !is_linear(node)) use_.is_linear = false;
    return facts;
  }

  bool is_linear(const Node& node) const {
    const auto is_learned = [&](size_t input) { return facts_.at(node.inputs[input].node).on_learned_totals; };
    if (node.op == Op::Mul) return !is_learned(0) || !is_learned(1);
    if (node.op == Op::Div) return !is_learned(1);
    if (node.op == Op::Select) return !is_learned(0);
    return std::set{Op::Add,       Op::Sub,       Op::Neg,   Op::Sum,   Op::Reshape,
                    Op::Broadcast, Op::Transpose, Op::Slice, Op::Concat}
        .contains(node.op);
  }

  Graph graph_;
  std::map<int, Facts> facts_;
  RowUse use_;
};

Value drawing_from_first_row(const Value& loss) {
  const Graph& graph = loss.graph();
  std::map<int, int> copies;
  const auto mapped = [&](int id) { return copies.contains(id) ? copies.at(id) : id; };
  for (const int id : graph.ancestors({&loss, 1})) {
    const Node node = graph.node(id);  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
    const Graph::Context like_old(graph, node.scope, node.device);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(graph.value({mapped(input.node), input.output}));
    if (node.op == Op::Random) inputs[0] = from_first_row(inputs[0]);
    std::vector<int> after = node.after;
    std::ranges::transform(after, after.begin(), mapped);
    if (after == node.after && std::ranges::equal(inputs, node.inputs, {}, &Value::port)) continue;
    copies[id] = graph.add(node.op, inputs, node.attributes, after).port().node;
  }
  return graph.value({mapped(loss.port().node), loss.port().output});
}

}  // namespace

Value from_first_row(const Value& positions) {
  const std::optional<Dim> per_row = product(positions.shape()).divided_by(kBatch);
  if (!per_row || per_row->mentions(kBatch)) return positions;
  const Graph& graph = positions.graph();
  const Value first = graph.variable({kFirstRow, {}, init::Fill{0}, DType::Int64, Variable::Role::State});
  return positions + first * graph.add(Op::Extent, {}, {{"shape", Shape{*per_row}}});
}

RowUse row_use(const Value& loss) { return TotalFlow(loss).use(); }

PartLoss part_loss(const Value& whole_loss) {
  const Value loss = drawing_from_first_row(whole_loss);
  const Graph& graph = loss.graph();
  const TotalFlow flow(loss);
  PartLoss part{loss};
  if (flow.use().mixing_layer) return part;

  const auto of_whole = [&](const Value& total) {
    const Value variable = graph.variable({.name = "optimizer/totals/" + std::to_string(part.totals.size()),
                                           .shape = fixed_extents(total.shape()).value(),
                                           .dtype = total.dtype(),
                                           .role = Variable::Role::State});
    return part.totals.emplace_back(variable, total).variable;
  };
  const Value rows = extent(graph, kBatch);
  const Value scale = of_whole(rows) / rows;
  std::map<int, Value> copies;
  const auto mapped = [&](Port port) {
    return copies.contains(port.node) ? copies.at(port.node).sibling(port.output) : graph.value(port);
  };
  for (const auto& [id, facts] : flow.facts()) {
    if (!facts.on_totals) continue;
    const Node node = graph.node(id);  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
    const Graph::Context like_old(graph, node.scope, node.device);
    std::vector<Value> inputs;
    std::ranges::transform(node.inputs, std::back_inserter(inputs), mapped);
    Value copy = graph.add(node.op, inputs, node.attributes, node.after);
    if (flow.needs_whole(facts)) {
      const Value whole = of_whole(copy);
      const bool has_gradient = facts.on_parameters && copy.dtype() == DType::Float32;
      copy = has_gradient ? whole + ((copy - stop_gradient(copy)) * scale) : whole;
    } else if (facts.is_total) {
      copy = copy * scale;
    }
    copies.emplace(id, copy);
  }
  part.loss = mapped(loss.port());
  return part;
}

}  // namespace bivy::optim
