#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/retrieval/search.h"

namespace bivy::models::retrieval {

/// A graph of the items, from USearch, in which a query finds most of its best ones without scoring them all.
class Index {
 public:
  /// Throws if this Bivy was built without the library.
  static void check_available();
  /// The graph links items whose own products are large, and so works best if a query is like the items that it wants.
  /// Popularity would drown the rest of an item's vector, which is far shorter than a user's. This is the weight that
  /// it gets in the graph.
  static float popularity_weight(const Tensor& items, const Tensor& queries);
  /// As bytes in a tensor. They differ from run to run if the pool has more than one thread.
  static Tensor build(const Tensor& items, float weight, ThreadPool& pool, const std::function<void()>& check_in);

  /// `saved` is what `build` gave for those items and that weight.
  Index(Tensor saved, Tensor items, float weight);

  /// The best `count` of the `breadth` items that it finds, none of which is among the sorted `excluded`. As many
  /// threads as the machine has may call it at once.
  std::vector<Found> best(std::span<const float> query, std::span<const int32_t> excluded, int64_t count,
                          int64_t breadth) const;

 private:
  struct Library;

  std::shared_ptr<const Library> library_;
  Tensor saved_;
  Tensor items_;
  float weight_;
  std::shared_ptr<void> graph_;
};

}  // namespace bivy::models::retrieval
