#include "params/layout.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "keyed/lookup.h"
#include "params/cut.h"

namespace bivy::params {
namespace {

constexpr int64_t kLargeElements = int64_t{1} << 18;

bool is_lookup_by_batch(const Graph& graph, const Node& node, const std::vector<bool>& needs_variables) {
  if (node.op != Op::Take || node.get<int64_t>("axis") != 0 || node.get<int64_t>("batch_axes") != 0) return false;
  const Shape& ids = graph.type(node.inputs[1]).shape;
  const Node& table = graph.node(node.inputs[0].node);
  if (table.op == Op::Read && keyed::is_keyed(graph.variables().at(table.get<std::string>("variable"))) &&
      (graph.type(node.inputs[1]).dtype != DType::Int64 || ids_for_row(ids) == 0)) {
    return false;
  }
  return !needs_variables[node.inputs[1].node] && !ids.empty() && ids[0].divided_by(kBatch).has_value();
}

std::set<std::string, std::less<>> find_tables(const Graph& graph) {
  std::set<std::string, std::less<>> tables;
  std::set<std::string> otherwise_used;
  const auto note_use = [&](int id, bool as_table) {
    if (graph.node(id).op != Op::Read) return;
    const auto& name = graph.node(id).get<std::string>("variable");
    if (as_table) {
      tables.insert(name);
    } else {
      otherwise_used.insert(name);
    }
  };
  std::vector<Value> outputs;
  for (const auto& [name, port] : graph.outputs()) {
    outputs.push_back(graph.value(port));
    note_use(port.node, false);
  }
  std::vector<bool> needs_variables(graph.size());
  for (const int id : graph.ancestors(outputs)) {
    const Node& node = graph.node(id);
    if (node.op == Op::Assign) otherwise_used.insert(node.get<std::string>("variable"));
    needs_variables[id] = node.op == Op::Read || !node.after.empty();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (needs_variables[node.inputs[i].node]) needs_variables[id] = true;
      note_use(node.inputs[i].node, i == 0 && is_lookup_by_batch(graph, node, needs_variables));
    }
  }
  std::erase_if(tables, [&](const std::string& name) {
    const Variable& variable = graph.variables().at(name);
    const bool worth_it = variable.update == Variable::Update::Lazy || element_count(variable.shape) >= kLargeElements;
    return !worth_it || otherwise_used.contains(name) || variable.role == Variable::Role::State ||
           variable.dtype != DType::Float32 || element_count(variable.shape) == 0;
  });
  for (const std::string& name : keyed::tables_in(graph)) {
    if (otherwise_used.contains(name)) {
      throw InputError(
          "the table {} is keyed, so the model may only look up the keys of a batch in it, as many for each row. It "
          "uses the table in another way too, as tied weights do. Give its column another encoding.",
          quote(name));
    }
    tables.insert(name);
  }
  return tables;
}

}  // namespace

Layout::Layout(Graph model, int servers, bool holds_all)
    : model_(std::move(model)), servers_(servers), tables_(find_tables(model_)) {
  // The largest first, each to the server that has least.
  std::multimap<int64_t, std::string, std::greater<>> by_size;
  for (const auto& [name, variable] : model_.variables()) {
    if (!holds_all || variable.role == Variable::Role::State || tables_.contains(name)) continue;
    by_size.emplace(element_count(variable.shape), name);
  }
  std::vector<int64_t> loads(servers);
  for (const auto& [size, name] : by_size) {
    const auto least = std::ranges::min_element(loads);
    *least += size;
    whole_[name] = static_cast<int>(least - loads.begin());
  }
}

bool Layout::is_keyed(std::string_view table) const { return keyed::is_keyed(model_.variables().find(table)->second); }

Range Layout::buckets_on(int server) const { return share_of(keyed::kBuckets, server, servers_); }

Range Layout::rows_on(std::string_view table, int server) const {
  return share_of(model_.variables().find(table)->second.shape[0], server, servers_);
}

std::string_view Layout::owner_of(std::string_view tensor) const {
  if (model_.variables().contains(tensor)) return tensor;
  if (const std::optional<keyed::PartName> part = keyed::PartName::parse(tensor)) {
    return tensor.substr(part->is_best ? kBest.size() : 0, part->table.size());
  }
  if (tensor.starts_with(kBest) && model_.variables().contains(tensor.substr(kBest.size()))) {
    return tensor.substr(kBest.size());
  }
  return tensor.substr(0, tensor.rfind('/'));
}

bool Layout::serves(std::string_view tensor) const {
  return tables_.contains(owner_of(tensor)) || whole_.contains(owner_of(tensor));
}

void check_keyed_lookups(const Graph& model) { find_tables(model); }

}  // namespace bivy::params
