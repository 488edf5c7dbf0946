#include "params/saved_lookups.h"

#include <algorithm>

namespace bivy::params {

SavedLookups::SavedLookups(const Graph& model, const std::vector<std::string>& outputs, const TensorMap& weights,
                           Backend& backend)
    : cut_(cut_at_keys(model)), lookups_(cut_.lookups_for(outputs)) {
  std::vector<Value> keys;
  for (const Lookup& lookup : lookups_) {
    tables_.emplace_back(weights, lookup.table, model.variables().at(lookup.table).shape[1]);
    keys.push_back(lookup.ids);
  }
  if (!keys.empty()) keys_of_.emplace(keys, std::vector<Value>(), exec::Environment{backend, no_variables_});
}

const TensorMap& SavedLookups::feeds(const TensorMap& batch) {
  for (const auto& [name, tensor] : batch) feeds_[name] = tensor;
  if (!keys_of_) return feeds_;
  for (size_t i = 0; const Tensor& keys : keys_of_->run(batch)) {
    const keyed::SavedTable& table = tables_[i];
    Extents shape = keys.shape();
    shape.push_back(table.width());
    Tensor& feed = feeds_[lookups_[i++].input()];
    if (feed.shape() != shape) feed = Tensor(DType::Float32, shape);
    for (float* to = feed.values<float>().data(); const int64_t key : keys.values<int64_t>()) {
      const float* const row = table.find(key);
      to = row == nullptr ? std::fill_n(to, table.width(), 0.0F) : std::copy_n(row, table.width(), to);
    }
  }
  return feeds_;
}

}  // namespace bivy::params
