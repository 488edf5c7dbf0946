#pragma once

#include <optional>
#include <string>
#include <vector>

#include "exec/function.h"

namespace bivy::models {

/// Computes some of a model's outputs, in this process alone.
class Forward {
 public:
  /// `weights` must outlive it, and each run sees them as they are then.
  Forward(const Graph& graph, std::vector<std::string> outputs, TensorMap& weights, Backend& backend);

  /// How many rows to give `run`: few enough that the activations stay small, or the only number that the model takes.
  int64_t rows_at_once() const { return rows_at_once_; }

  /// The outputs by name. They last until the next call.
  const TensorMap& run(const TensorMap& rows, int64_t count);
  /// For any number of rows, of outputs that have the batch as their first axis.
  TensorMap run_all(const TensorMap& rows, int64_t count);

 private:
  TensorMap run_padded(const TensorMap& rows, int64_t count);

  Graph graph_;
  std::vector<std::string> outputs_;
  std::optional<int64_t> fixed_batch_;
  int64_t rows_at_once_;
  exec::Function function_;
  TensorMap results_;
};

/// `count` of each tensor's rows, as views.
TensorMap slice_rows(const TensorMap& tensors, int64_t first, int64_t count);
/// Copies `from`'s rows into the tensors of the same names, from row `first` on.
void copy_rows(const TensorMap& from, const TensorMap& into, int64_t first);
/// Zeros like `tensors`, with `count` rows.
TensorMap with_rows(const TensorMap& tensors, int64_t count);

}  // namespace bivy::models
