#include "params/cut.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/model_names.h"
#include "graph/ops.h"
#include "keyed/lookup.h"
#include "nn/batch_parts.h"
#include "nn/optimizer.h"

namespace bivy::params {
namespace {

/// Those of `ids` that have new ones.
std::vector<int> renumbered(const std::vector<int>& ids, const std::map<int, int>& new_ids) {
  std::vector<int> kept;
  for (const int id : ids) {
    if (new_ids.contains(id)) kept.push_back(new_ids.at(id));
  }
  return kept;
}

/// Gives the rows, of the type `found`. What is fed is those rows, or their positions in the working table.
Value add_lookup(Cut& cut, const std::string& table, const Value& ids, const Type& found,
                 const std::map<std::string, Variable>& working) {
  const Type type = working.empty() ? found : ids.type();
  const Value fed = cut.graph.input(fmt::format("lookup/{}", cut.lookups.size()), type.shape, type.dtype);
  cut.lookups.push_back({table, ids, fed});
  return working.empty() ? fed : ops::take(cut.graph.variable(working.at(table)), fed);
}

/// `working` has the plain table that stands for each, or is empty.
Cut cut_at(const Graph& model, const std::set<std::string, std::less<>>& tables, bool in_parts,
           const std::map<std::string, Variable>& working = {}) {
  const auto reads_table = [&](const Node& node) {
    return node.op == Op::Read && tables.contains(node.get<std::string>("variable"));
  };
  Cut cut;
  for (const auto& [name, variable] : model.variables()) {
    if (!tables.contains(name)) cut.graph.declare(variable);
  }
  for (const auto& [name, variable] : working) cut.graph.declare(variable);
  std::vector<Value> outputs;
  for (const auto& [name, port] : model.outputs()) outputs.push_back(model.value(port));

  std::map<int, int> new_ids;
  const auto mapped = [&](Port port) { return cut.graph.value({new_ids.at(port.node), port.output}); };
  const auto rewritten = [&](const Node& node) {
    if (node.op == Op::Take && reads_table(model.node(node.inputs[0].node))) {
      const auto& table = model.node(node.inputs[0].node).get<std::string>("variable");
      return add_lookup(cut, table, mapped(node.inputs[1]), node.types[0], working);
    }
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(mapped(input));
    if (node.op == Op::Random && in_parts) inputs[0] = optim::from_first_row(inputs[0]);
    return cut.graph.add(node.op, inputs, node.attributes, renumbered(node.after, new_ids));
  };
  for (const int id : model.ancestors(outputs)) {
    const Node& node = model.node(id);
    const Graph::Context like_old(cut.graph, node.scope, "");
    if (!reads_table(node)) new_ids[id] = rewritten(node).port().node;
  }
  for (const auto& [name, port] : model.outputs()) {
    cut.graph.set_output(name, name == kLoss && in_parts ? optim::as_of_whole_batch(mapped(port)) : mapped(port));
  }
  return cut;
}

}  // namespace

std::vector<Lookup> Cut::lookups_for(const std::vector<std::string>& outputs) const {
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const std::string& name : outputs) values.push_back(graph.output(name));
  const std::vector<int> needed = graph.ancestors(values);
  std::vector<Lookup> found = lookups;
  std::erase_if(found, [&](const Lookup& one) { return !std::ranges::binary_search(needed, one.rows.port().node); });
  return found;
}

Cut cut_at_tables(const Layout& layout, bool in_parts) { return cut_at(layout.model(), layout.tables(), in_parts); }

Cut cut_at_keys(const Graph& model) {
  check_keyed_lookups(model);
  return cut_at(model, keyed::tables_in(model), /*in_parts=*/false);
}

Cut cut_to_working_rows(const Graph& model, int64_t batch) {
  std::map<std::string, Variable> working;
  for (const std::string& name : keyed::tables_in(model)) {
    working[name] = {.name = name, .shape = {1, model.variables().at(name).shape[1]}, .update = Variable::Update::Lazy};
  }
  for (const Lookup& lookup : cut_at_keys(model).lookups) {
    working.at(lookup.table).shape[0] += batch * ids_for_row(lookup.ids.shape());
  }
  return cut_at(model, keyed::tables_in(model), /*in_parts=*/false, working);
}

int64_t ids_for_row(const Shape& ids) { return product(ids).divided_by(kBatch).value_or(0).fixed().value_or(0); }

}  // namespace bivy::params
