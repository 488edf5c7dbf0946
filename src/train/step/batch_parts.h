#pragma once

#include <algorithm>
#include <vector>

#include "base/batch_partition.h"
#include "data/loader/loader.h"
#include "models/forward.h"

namespace bivy::train {

/// One of the parts in which `--accumulate` runs a batch.
struct BatchPart {
  /// This worker's.
  TensorMap rows;
  /// Of all the workers: how many rows it has.
  int64_t global_rows = 0;
  /// What to add to the position of one of this worker's rows in the part, to have its position in the batch.
  int64_t shift = 0;
};

/// Cuts a worker's share of a batch of `global_rows` into at most `parts`. All workers get equally many.
inline std::vector<BatchPart> parts_of(const TensorMap& rows, int64_t global_rows, const BatchPartition& partition,
                                       int rank, int64_t parts) {
  if (parts == 1) return {{rows, global_rows}};
  // Every part but the last is divided exactly, so what is left is each worker's share of the last.
  const int64_t unit = partition.total_weight();
  const int64_t count = std::clamp<int64_t>(global_rows / unit, 1, parts);
  std::vector<BatchPart> all;
  for (int64_t part = 0; part < count; ++part) {
    const int64_t before = share_of(global_rows / unit, part, count).begin * unit;
    const int64_t end = part + 1 == count ? global_rows : share_of(global_rows / unit, part, count).end * unit;
    const int64_t taken = partition.share(before, rank).size();
    const Range own = partition.share(end - before, rank);
    all.push_back({models::slice_rows(rows, taken, own.size()), end - before,
                   partition.share(global_rows, rank).begin + taken - own.begin});
  }
  return all;
}

}  // namespace bivy::train
