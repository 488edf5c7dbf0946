#include "keyed/tables.h"

#include <utility>

namespace bivy::keyed {
namespace {

/// The variables that the optimizer's step makes for a lazy table.
std::vector<std::string> states_of(const Variable& table, const optim::Optimizer& optimizer) {
  const Graph graph;
  const Value one_row = graph.variable({.name = table.name, .shape = {1, table.shape[1]}, .update = table.update});
  std::map<std::string, Gradient> gradients;
  gradients.try_emplace(table.name, one_row)
      .first->second.add(Rows{graph.input("ids", {1}, DType::Int64), graph.input("rows", one_row.shape())});
  optimizer.apply(graph, gradients);
  std::vector<std::string> names;
  for (const auto& [name, variable] : graph.variables()) {
    if (name.starts_with(table.name + "/")) names.push_back(name);
  }
  return names;
}

}  // namespace

TensorMap Tables::Series::changes(int64_t now, Range buckets, std::optional<int64_t> since) const {
  TensorMap named;
  for (const auto& [name, table] : tables) {
    for (auto& [part, tensor] : table.changes(buckets, since)) {
      named[PartName{is_best, name, is_best ? step : now, buckets, part}.text()] = std::move(tensor);
    }
  }
  return named;
}

Tables::Tables(Settings settings) : settings_(std::move(settings)) {
  for (const std::string& name : tables_in(settings_.model)) {
    Table::Settings own{.variable = settings_.model.variables().at(name),
                        .policy = settings_.policies[name],
                        .seed = settings_.seed,
                        .is_frozen = settings_.optimizer.settings_of(name).frozen};
    if (!own.is_frozen) own.states = states_of(own.variable, settings_.optimizer);
    live_.tables.try_emplace(name, std::move(own));
  }
}

bool Tables::owns(std::string_view tensor) const {
  if (const std::optional<PartName> part = PartName::parse(tensor)) return contains(part->table);
  return contains(tensor) || contains(tensor.substr(0, tensor.rfind('/')));
}

std::vector<const Tables::Series*> Tables::series() const {
  if (best_) return {&live_, &*best_};
  return {&live_};
}

void Tables::keep_best(int64_t step) {
  best_ = {.is_best = true, .step = step};
  for (const auto& [name, table] : live_.tables) best_->tables.try_emplace(name, table.copy_of_rows());
}

Tables::Series& Tables::series_for(const PartName& name) {
  if (!name.is_best) return live_;
  if (!best_) {
    best_ = {.is_best = true};
    for (const auto& [table, live] : live_.tables)
      best_->tables.try_emplace(table, Table(live.settings()).copy_of_rows());
  }
  best_->step = std::max(best_->step, name.step);
  return *best_;
}

void Tables::restore(const TensorSources& tensors, int64_t step) {
  // By segment and not by table, since that is how they lie in files.
  using Place = std::tuple<bool, int64_t, int64_t>;
  std::map<Place, std::vector<std::pair<PartName, const TensorSource*>>> segments;
  for (const auto& [name, source] : tensors) {
    const std::optional<PartName> part = PartName::parse(name);
    if (!part || !contains(part->table)) continue;
    if (part->buckets.end <= settings_.buckets.begin || part->buckets.begin >= settings_.buckets.end) continue;
    segments[{part->is_best, part->step, part->buckets.begin}].emplace_back(*part, &source);
  }
  for (const auto& [place, parts] : segments) {
    std::map<std::string, TensorMap> by_table;
    for (const bool for_model : {true, false}) {
      for (const auto& [name, source] : parts) {
        if (is_for_model(name.part) == for_model) by_table[name.table][name.part] = source->read({0, source->rows()});
      }
    }
    Series& series = series_for(parts[0].first);
    for (const auto& [table, segment] : by_table) {
      series.tables.at(table).apply(segment, settings_.buckets, series.is_best ? series.step : step);
    }
  }
  // A table with no segment has still lost track of what it removed.
  for (auto& [name, table] : live_.tables) table.apply({}, settings_.buckets, step);
}

}  // namespace bivy::keyed
