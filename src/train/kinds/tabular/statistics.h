#pragma once

#include <array>

#include "graph/graph.h"
#include "train/kinds/tabular/architecture.h"

namespace bivy::tabular {

/// The two tables of counts. The second is saved too, so that a warm start on the same rows still hides their labels.
inline constexpr std::array kStatistics = {"statistics", "statistics_by_fold"};

bool is_large_category(const features::Layout::Id& id);

/// Chooses the `columns` of the ids that have the most values. It has no pairs if the label has many classes.
Crosses choose_crosses(const features::Preprocessing& preprocessing, int64_t columns, int64_t rows);

/// The label's mean, and the number of rows, for each value of a category and each pair of values of two. An embedding
/// of a value that has few rows learns their labels by rote. So, as in CatBoost, a row's own label never reaches it:
/// the rows fall into folds, and in training each sees only what the other folds have counted so far.
class Statistics {
 public:
  static constexpr int64_t kInputsOfPair = 2;

  Statistics(const Graph& graph, const features::Preprocessing& preprocessing, const Crosses& crosses);

  /// Each is [batch, pairs * kInputsOfPair].
  Value in_training() const;
  Value in_use() const;
  /// The assignments that count a batch.
  std::vector<Value> counting() const;

 private:
  int64_t rows_;
  /// For each bucket, the rows and the sum of their centred labels.
  Value table_;
  /// The same for one fold at a time.
  Value by_fold_;
  /// Each is [batch, pairs].
  Value buckets_;
  Value fold_buckets_;
  Value centred_label_;
};

}  // namespace bivy::tabular
