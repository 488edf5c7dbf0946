#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/tensor_source.h"

namespace bivy::keyed {

/// A keyed table as a model holds it. It searches the segments where they lie, which may be in mapped files, and so
/// needs no memory for an index. Safe to use from many threads.
class SavedTable {
 public:
  /// Shares the memory of the table's segments among a model's `weights`.
  SavedTable(const TensorMap& weights, const std::string& name, int64_t width);

  int64_t width() const { return width_; }
  /// Null if the key has no row.
  const float* find(int64_t key) const;
  /// Each key that has a row, once.
  void for_each(const std::function<void(int64_t key, const float* row)>& visit) const;

 private:
  struct Segment {
    Range buckets;
    std::span<const int64_t> keys;
    std::span<const int64_t> removed;
    const float* rows = nullptr;
  };

  int64_t width_;
  /// The newest first.
  std::vector<Segment> segments_;
  std::vector<Tensor> held_;
};

/// Whether the segments of the table among `weights` have the types and shapes that they should.
bool segments_fit(const TensorSources& weights, const std::string& name, int64_t width);

}  // namespace bivy::keyed
