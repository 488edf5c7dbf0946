#include "params/working_rows.h"

#include <algorithm>
#include <numeric>

namespace bivy::params {

WorkingRows::WorkingRows(const Cut& cut, const std::vector<std::string>& outputs, keyed::Tables& tables,
                         Backend& backend)
    : tables_(tables), lookups_(cut.lookups_for(outputs)) {
  std::vector<Value> keys;
  for (const Lookup& lookup : lookups_) {
    keys.push_back(lookup.ids);
    lengths_.push_back(ids_for_row(lookup.ids.shape()));
    sets_.try_emplace(lookup.table);
  }
  if (!keys.empty()) keys_of_.emplace(keys, std::vector<Value>(), exec::Environment{backend, no_variables_});
}

// The keys lie by worker, and each worker's by lookup.
void WorkingRows::find_positions(const TensorMap& rows, int64_t global_rows, net::Group* group) {
  for (const auto& [name, tensor] : rows) feeds_[name] = tensor;
  if (!keys_of_) return;
  const std::vector<Tensor>& own = keys_of_->run(rows);
  const BatchPartition partition = group == nullptr ? BatchPartition() : group->partition();
  const int rank = group == nullptr ? 0 : group->rank();
  const int64_t for_row = std::reduce(lengths_.begin(), lengths_.end());
  gathered_.resize(global_rows * for_row);
  auto next = gathered_.begin() + (partition.share(global_rows, rank).begin * for_row);
  for (size_t i = 0; i < own.size(); ++i) {
    BIVY_CHECK(own[i].size() == partition.share(global_rows, rank).size() * lengths_[i]);
    next = std::ranges::copy(own[i].values<int64_t>(), next).out;
  }
  if (partition.workers() > 1) {
    std::vector<size_t> bytes(partition.workers());
    for (int worker = 0; worker < partition.workers(); ++worker) {
      bytes[worker] = partition.share(global_rows, worker).size() * for_row * sizeof(int64_t);
    }
    group->all_gather(std::as_writable_bytes(std::span(gathered_)), bytes);
  }

  for (auto& [table, set] : sets_) set.clear();
  std::span<int64_t> left = gathered_;
  for (int worker = 0; worker < partition.workers(); ++worker) {
    for (size_t i = 0; i < lookups_.size(); ++i) {
      const std::span<int64_t> keys = left.first(partition.share(global_rows, worker).size() * lengths_[i]);
      left = left.subspan(keys.size());
      sets_.at(lookups_[i].table).add(keys);
      if (worker != rank) continue;
      Tensor& feed = feeds_[lookups_[i].input()];
      if (feed.dtype() != DType::Int64 || feed.shape() != own[i].shape()) feed = Tensor(DType::Int64, own[i].shape());
      std::ranges::copy(keys, feed.values<int64_t>().begin());
    }
  }
}

const TensorMap& WorkingRows::load(const TensorMap& rows, int64_t global_rows, net::Group& group,
                                   TensorMap& variables) {
  find_positions(rows, global_rows, &group);
  for (const auto& [name, set] : sets_) {
    keyed::Table& table = tables_.at(name);
    // A step has none for a table that no gradient reaches.
    for (const std::string& state : table.settings().states) {
      variables.try_emplace(state, DType::Float32, variables.at(name).shape());
    }
    table.load(set.keys(), variables);
  }
  return feeds_;
}

void WorkingRows::store(const TensorMap& variables, int64_t step) {
  for (const auto& [name, set] : sets_) tables_.at(name).store(set.keys(), set.sightings(), variables, step);
}

const TensorMap& WorkingRows::read(const TensorMap& rows, const TensorMap& variables) {
  find_positions(rows, rows.begin()->second.rows(), nullptr);
  for (const auto& [name, set] : sets_) {
    const Tensor& working = variables.at(name);
    BIVY_CHECK(std::ssize(set.keys()) <= working.rows());
    tables_.at(name).read(set.keys(), /*in_training=*/false, working.values<float>().data());
  }
  return feeds_;
}

}  // namespace bivy::params
