#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/metrics.h"

namespace bivy::models {

/// How well scores rank the rows within each group. A group's rows may come anywhere, so it keeps 16 bytes of each.
class ListTally {
 public:
  void add(std::span<const int64_t> groups, std::span<const float> scores, std::span<const float> gains);
  void write(std::string& bytes) const;
  void merge(std::string_view& bytes);

  bool is_empty() const { return rows_.empty(); }
  /// But for `rows`. NDCG and AUC are scikit-learn's, averaged over the groups that have a better and a worse row.
  Metrics metrics();

 private:
  struct Row {
    int64_t group;
    float score;
    float gain;
  };
  struct Sums;

  std::vector<Row> rows_;
};

}  // namespace bivy::models
