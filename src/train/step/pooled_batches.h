#pragma once

#include <vector>

#include "data/loader/gatherer.h"
#include "data/loader/loader.h"
#include "models/lengths.h"

namespace bivy::train {

/// Batches whose rows must go together: those of like lengths, which leave little padding, or those of a group that is
/// ranked.
///
/// The rows of some steps are pooled, arranged, and cut into batches anew. Every worker reads all of a pool, so neither
/// a step's rows nor its lengths depend on the number of workers.
class PooledBatches {
 public:
  enum class Arrangement : uint8_t { AsOrdered, ByLength, ByGroup };

  PooledBatches(models::VaryingLengths lengths, data::Cache cache, const data::OrderSettings& order,
                Arrangement arrangement);

  /// One worker's part of a step, trimmed to fit the step's longest row, and with its groups numbered.
  data::Batch batch(data::Cursor at, const BatchPartition& partition, int rank);

 private:
  Range pool_of(int64_t step) const;
  /// The step of the order whose rows it pools.
  int64_t source_of(int64_t epoch, int64_t step) const;
  void fill_pool(int64_t epoch, Range steps);
  void deal_by_length(uint64_t key, int64_t batch);
  void deal_by_group(uint64_t key, int64_t steps);

  models::VaryingLengths lengths_;
  Arrangement arrangement_;
  data::OrderSettings order_;
  data::RowLayout layout_;
  int64_t rows_;
  int64_t steps_per_pool_;
  data::Gatherer gatherer_;

  data::Cursor pool_start_ = {-1, -1};
  TensorMap pool_;
  /// The numbers in the pool of each of its steps' rows, end to end.
  std::vector<int64_t> dealt_;
};

}  // namespace bivy::train
