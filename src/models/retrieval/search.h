#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "exec/function.h"

namespace bivy::models::retrieval {

struct Found {
  /// Better first. Of equal scores, the older item.
  friend bool operator<(const Found& a, const Found& b) {
    return a.score != b.score ? a.score > b.score : a.item < b.item;
  }

  int32_t item;
  float score;
};

/// Scores every item for each query. For one thread at a time.
class ExactSearch {
 public:
  /// Takes a query's number, and its scores for the items from `first` on, which it may change.
  using Visit = std::function<void(int64_t query, int64_t first, std::span<float> scores)>;

  /// Of [items, width].
  explicit ExactSearch(Tensor items);

  /// Each query's items come in order.
  void scan(const Tensor& queries, const Visit& visit);
  /// For each query, its `count` best items but for those that are `excluded`, which are sorted.
  std::vector<std::vector<Found>> best(const Tensor& queries, std::span<const std::vector<int32_t>> excluded,
                                       int64_t count);

 private:
  Tensor items_;
  ThreadPool pool_{1};
  std::unique_ptr<Backend> backend_;
  TensorMap no_variables_;
  exec::Function product_;
};

/// The score of one item.
float dot(std::span<const float> a, std::span<const float> b);

}  // namespace bivy::models::retrieval
