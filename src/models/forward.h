#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "exec/function.h"
#include "models/lengths.h"

namespace bivy::params {
class SavedLookups;
}

namespace bivy::models {

/// Computes some of a model's outputs, in this process alone.
class Forward {
 public:
  /// `rows_at_once` is no more than this, unless the model has a fixed batch.
  static constexpr int64_t kMostRows = 512;

  /// `weights` must outlive it, and each run sees them as they are then, but for keyed tables. It adds any random keys
  /// that they lack. `cut_by` is for a graph whose keyed tables it has cut out already.
  Forward(const Graph& graph, std::vector<std::string> outputs, TensorMap& weights, Backend& backend,
          const std::shared_ptr<params::SavedLookups>& cut_by = nullptr);

  /// How many rows to give `run`: few enough that the activations stay small, or the only number that the model takes.
  int64_t rows_at_once() const { return rows_at_once_; }

  const VaryingLengths& lengths() const { return lengths_; }
  /// For a model whose rows do not see each other: lets `run_all` fill a short batch up with copies of a row, so that
  /// few sizes need a plan.
  void round_batches() { rounds_batches_ = true; }

  /// The outputs by name. They last until the next call.
  const TensorMap& run(const TensorMap& rows, int64_t count);
  /// For any number of rows, of outputs that have the batch as their first axis. An output whose rows differ in length
  /// is as long as the longest, and comes with the features::lengths_tensor of its own name.
  TensorMap run_all(const TensorMap& rows, int64_t count);

 private:
  TensorMap room_for_results(const TensorMap& rows, int64_t count) const;
  /// Of no more rows than are run at once.
  TensorMap run_some(const TensorMap& rows, int64_t count);
  TensorMap run_padded(const TensorMap& rows, int64_t count);
  void run_by_length(const TensorMap& rows, const TensorMap& results);

  Graph graph_;
  std::vector<std::string> outputs_;
  std::optional<int64_t> fixed_batch_;
  VaryingLengths lengths_;
  int64_t rows_at_once_;
  bool rounds_batches_ = false;
  std::shared_ptr<params::SavedLookups> lookups_;
  exec::Function function_;
  TensorMap results_;
};

/// A model is saved and validated without its random keys, and some, such as a VAE, draw in use too. This adds the
/// keys that the outputs need, and gives `weights` back.
TensorMap& with_random_keys(const Graph& graph, const std::vector<std::string>& outputs, TensorMap& weights);

/// Null if the graph has no keyed table.
std::shared_ptr<params::SavedLookups> lookups_of(const Graph& graph, const std::vector<std::string>& outputs,
                                                 const TensorMap& weights, Backend& backend);

/// `count` of each tensor's rows, as views.
TensorMap slice_rows(const TensorMap& tensors, int64_t first, int64_t count);
/// Copies `from`'s rows into the tensors of the same names, from row `first` on.
void copy_rows(const TensorMap& from, const TensorMap& into, int64_t first);
/// Zeros like `tensors`, with `count` rows.
TensorMap with_rows(const TensorMap& tensors, int64_t count);

}  // namespace bivy::models
