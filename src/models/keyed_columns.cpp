#include "models/keyed_columns.h"

#include "features/kinds/keyed.h"
#include "keyed/saved_table.h"
#include "params/cut.h"

namespace bivy::models {

std::map<std::string, std::set<std::string>> columns_of_tables(const Model& model) {
  const features::Layout layout = model.preprocessing.layout();
  const params::Cut cut = params::cut_at_keys(model.graph);
  std::map<std::string, std::set<std::string>> columns;
  for (const params::Lookup& lookup : cut.lookups) {
    for (const int id : cut.graph.ancestors({&lookup.ids, 1})) {
      const Node& node = cut.graph.node(id);
      for (size_t i = 0; node.op == Op::Input && i < layout.keys.size(); ++i) {
        if (node.get<std::string>("name") == features::key_tensor(i))
          columns[lookup.table].insert(layout.keys[i].column);
      }
    }
  }
  return columns;
}

features::Watchers keyed_watchers(const StoredModel& stored) {
  features::Watchers watchers;
  if (keyed::tables_in(stored.model.graph).empty()) return watchers;
  const TensorMap weights = weights_of(stored);
  for (const auto& [name, columns] : columns_of_tables(stored.model)) {
    const keyed::SavedTable table(weights, name, stored.model.graph.variables().at(name).shape[1]);
    const auto has_row = [table](int64_t key) { return table.find(key) != nullptr; };
    for (const features::Feature& feature : stored.model.preprocessing.features) {
      if (columns.contains(feature.column)) watchers[feature.column] = features::keyed_watcher(feature, has_row);
    }
  }
  return watchers;
}

}  // namespace bivy::models
