#include "train/step/pooled_batches.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/random.h"
#include "data/storage/scratch_folder.h"
#include "features/preprocessing.h"

namespace bivy::train {
namespace {

constexpr int64_t kRaggedRows = 1003;
constexpr int64_t kRaggedLongest = 100;

/// Each row holds its own number, as often as it is long.
class RaggedRows : public ::testing::Test {
 protected:
  RaggedRows() {
    const Tensor ids(DType::Int32, {kRaggedRows, kRaggedLongest});
    const Tensor lengths(DType::Int32, {kRaggedRows});
    for (int32_t row = 0; row < kRaggedRows; ++row) {
      lengths.values<int32_t>()[row] = 1 + static_cast<int32_t>(random_below(0, row, kRaggedLongest));
      std::fill_n(ids.slice_rows(row, 1).values<int32_t>().begin(), lengths.values<int32_t>()[row], row + 1);
    }
    data::CacheWriter writer(folder_.path(), "rows");
    writer.append({{"ids", ids}, {features::lengths_tensor("length"), lengths}});
    file_ = writer.finish();
    graph_.input("ids", {kBatch, "length"}, DType::Int32);
  }

  PooledBatches groups() const {
    return {models::VaryingLengths(graph_),
            data::Cache(folder_.path(), {file_}),
            {.batch = 16},
            PooledBatches::Arrangement::ByLength};
  }

 private:
  data::ScratchFolder folder_;
  data::CacheFile file_;
  Graph graph_;
};

TEST_F(RaggedRows, AnEpochHasEveryRowOnceAndWholeWithLittlePadding) {
  PooledBatches batches = groups();
  std::vector<int64_t> seen(kRaggedRows + 1);
  for (int64_t step = 0; step < data::steps_per_epoch(kRaggedRows, 16); ++step) {
    const data::Batch batch = batches.batch({1, step}, BatchPartition(1), 0);
    for (const int32_t id : batch.rows.at("ids").values<int32_t>()) ++seen[id];
  }
  for (int64_t row = 0; row < kRaggedRows; ++row) EXPECT_EQ(seen[row + 1], 1 + random_below(0, row, kRaggedLongest));
  EXPECT_LT(seen[0], std::reduce(seen.begin(), seen.end()) / 6);
}

TEST_F(RaggedRows, WorkersShareTheSameBatchWhereverTheyStart) {
  PooledBatches alone = groups();
  for (int64_t step = 0; step < data::steps_per_epoch(kRaggedRows, 16); ++step) {
    const Tensor whole = alone.batch({0, step}, BatchPartition(1), 0).rows.at("ids");
    const data::Batch part = groups().batch({0, step}, BatchPartition(3), static_cast<int>(step % 3));
    EXPECT_EQ(part.global_rows, whole.rows());
    EXPECT_EQ(part.rows.at("ids"), whole.slice_rows(part.first_row, part.rows.at("ids").rows()));
  }
}

}  // namespace
}  // namespace bivy::train
