#pragma once

#include "params/working_rows.h"
#include "train/step/state_store.h"

namespace bivy::train {

/// State that every worker holds all of, for a model that has keyed tables. Those are in the replica beside its
/// variables, and its graph has working rows in their place.
class KeyedStore final : public StateStore {
 public:
  /// No batch, in training or in validation, may have more than `most_rows`.
  KeyedStore(const Context& context, keyed::Tables::Settings tables, int64_t most_rows);

  const Graph& graph() const override { return cut_.graph; }
  params::WorkingRows* working_rows() override;
  void restore(const Start& start) override;
  void catch_up(const Train& order, const TensorMap& state, net::Group& group) override;
  void refresh(TensorMap& weights) override;
  MakeFeeds feeds_for(const std::vector<std::string>& outputs) override;
  void keep_best() override;
  TensorMap own_tensors() override;
  const keyed::Tables* own_keyed_tables() const override { return &tables(); }
  TensorSources kept_weights() override;

 private:
  keyed::Tables& tables() const { return *context().replica.keyed_tables; }
  bool is_scratch(const std::string& variable) const override { return tables().owns(variable); }

  keyed::Tables::Settings settings_;
  params::Cut cut_;
  std::optional<params::WorkingRows> for_training_;
  TensorMap for_validation_;
};

}  // namespace bivy::train
