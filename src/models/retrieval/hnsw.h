#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/tensor.h"

namespace bivy::models::retrieval {

/// USearch's graph of vectors, in which a query finds most of its largest dot products without trying them all.
class Hnsw {
 public:
  /// Throws if this Bivy was built without the library.
  static void check_available();

  /// An empty one, with room for that many vectors, which that many threads may add at once.
  Hnsw(int64_t width, int64_t room, int threads);
  /// What `save` gave, for searching only.
  Hnsw(int64_t width, int64_t size, Tensor saved);

  void add(int32_t item, std::span<const float> vector);
  /// As bytes in a tensor.
  Tensor save() const;

  /// The best `breadth` items that it finds, the best first, and none among the sorted `excluded`. As many threads as
  /// the machine has may call it at once.
  std::vector<int32_t> search(std::span<const float> query, std::span<const int32_t> excluded, int64_t breadth) const;

 private:
  struct Library;

  std::shared_ptr<const Library> library_;
  Tensor saved_;
  std::shared_ptr<void> graph_;
};

}  // namespace bivy::models::retrieval
