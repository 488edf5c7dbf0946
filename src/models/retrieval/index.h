#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/tensor_source.h"
#include "models/retrieval/hnsw.h"
#include "models/retrieval/search.h"

namespace bivy::models::retrieval {

/// Finds most of a user's best items without scoring them all. Few items of a large catalogue ever reach a short list,
/// so each length of list has a *tier*: a graph of the items that do, and how broadly to search it.
class Index {
 public:
  /// Some users, on whom an index is tried.
  struct Sample {
    Tensor queries;
    /// For each, the sorted items that it has had.
    std::vector<std::vector<int32_t>> had;
  };

  /// The tensors to save, or none if no graph finds enough of what exact search does. They differ from run to run if
  /// the pool has more than one thread.
  static TensorMap build(const Tensor& items, const Sample& sample, ThreadPool& pool,
                         const std::function<void()>& check_in);

  /// `saved` is what `build` gave for those items.
  Index(const TensorSources& saved, Tensor items);

  /// The best `top` items but for the sorted `excluded`. Nothing if it has no tier for so many, or finds too few.
  /// Thread-safe.
  std::optional<std::vector<Found>> best(std::span<const float> query, std::span<const int32_t> excluded,
                                         int64_t top) const;

 private:
  struct Tier {
    /// The longest list that it serves.
    int64_t top;
    /// Of its graph.
    int64_t size;
    int64_t breadth;
  };

  Index(Tensor items, float popularity_weight) : items_(std::move(items)), popularity_weight_(popularity_weight) {}

  std::vector<Found> search(const Tier& tier, std::span<const float> query, std::span<const int32_t> excluded,
                            int64_t top) const;
  /// With which it finds enough of the `exact` lists, if any does.
  std::optional<int64_t> least_breadth(Tier tier, const Sample& sample, std::span<const std::vector<Found>> exact,
                                       const std::function<void()>& check_in) const;

  Tensor items_;
  float popularity_weight_ = 1;
  /// By rising `top`.
  std::vector<Tier> tiers_;
  /// By size. Tiers may share one.
  std::map<int64_t, Hnsw> graphs_;
};

}  // namespace bivy::models::retrieval
