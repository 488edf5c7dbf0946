#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/random.h"
#include "keyed/saved_table.h"
#include "keyed/tables.h"
#include "keyed/working_set.h"

namespace bivy::keyed {
namespace {

constexpr int64_t kWidth = 2;
const std::string kName = "user.weight";

using Contents = std::map<int64_t, std::vector<float>>;

int64_t key_number(int64_t number) { return static_cast<int64_t>(random_bits(1, number)); }

Tables tables_with(const Policy& policy, Range buckets = kAllBuckets, const Initializer& first = init::Fill{0}) {
  const Graph graph;
  embedding("user", graph.input("keys", {kBatch}, DType::Int64), kWidth, first);
  return Tables({graph, {{kName, policy}}, {.method = optim::Adagrad()}, 7, buckets});
}

/// A step that counts each key's sightings in its row and its steps in its state, and mixes the two.
void take_step(Tables& tables, std::vector<int64_t> keys, int64_t step) {
  const Range own = tables.settings().buckets;
  std::erase_if(keys, [&](int64_t key) { return bucket_of(key) < own.begin || bucket_of(key) >= own.end; });
  WorkingSet set;
  set.add(keys);
  Table& table = tables.at(kName);
  const Tensor rows(DType::Float32, {std::ssize(keys), kWidth});
  const Tensor state = rows.clone();
  const TensorMap variables = {{kName, rows}, {table.settings().states.at(0), state}};
  table.load(set.keys(), variables);
  for (size_t i = 0; i < set.keys().size(); ++i) {
    rows.values<float>()[i * kWidth] += static_cast<float>(set.sightings()[i]);
    rows.values<float>()[(i * kWidth) + 1] += ++state.values<float>()[i * kWidth];
  }
  table.store(set.keys(), set.sightings(), variables, step);
}

/// Keys that come and go as the steps pass.
std::vector<int64_t> batch_of(int64_t step) {
  std::vector<int64_t> keys(400);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = key_number((step * 100) + random_below(step, i, 1500));
  return keys;
}

std::vector<float> row_of(const Tables& tables, int64_t key, bool in_training = false) {
  std::vector<float> row(kWidth);
  tables.at(kName).read({&key, 1}, in_training, row.data());
  return row;
}

TensorMap segments_of(const Tables& tables, int64_t step, std::optional<int64_t> since = std::nullopt) {
  return tables.series()[0]->changes(step, tables.settings().buckets, since);
}

Contents contents_of(const TensorMap& segments) {
  Contents contents;
  SavedTable(segments, kName, kWidth).for_each([&](int64_t key, const float* row) {
    EXPECT_TRUE(contents.try_emplace(key, row, row + kWidth).second);
  });
  return contents;
}

TEST(Records, AgreeWithAMap) {
  Records records(1, Records::pool_for(1));
  std::map<int64_t, float> expected;
  for (int64_t i = 0; i < 20'000; ++i) {
    const int64_t key = key_number(random_below(2, i, 700));
    const Record found = records.find(key);
    ASSERT_EQ(static_cast<bool>(found), expected.contains(key));
    if (!found) {
      *records.add(key).values() = expected[key] = static_cast<float>(i);
      continue;
    }
    ASSERT_EQ(*found.values(), expected[key]);
    if (random_below(3, i, 2) != 0) continue;
    ASSERT_EQ(records.erase(key), expected.erase(key) == 1);
  }
  EXPECT_EQ(records.size(), std::ssize(expected));
}

TEST(KeyedTable, AdmitsAKeyAtItsThirdSightingInAnySteps) {
  Tables tables = tables_with({.admit_after = 3});
  take_step(tables, {5, 5, 6, 7, 7, 7, kNoKey, kNoKey, kNoKey}, 1);
  EXPECT_EQ(tables.at(kName).size(), 1);
  EXPECT_EQ(row_of(tables, 7)[0], 3);
  take_step(tables, {5, 6}, 2);
  EXPECT_EQ(row_of(tables, 5)[0], 1);
  EXPECT_EQ(tables.at(kName).size(), 2);
}

TEST(KeyedTable, AFirstValueFollowsFromTheKeyAlone) {
  const Tables fresh = tables_with({}, kAllBuckets, init::Normal{1});
  const std::vector<float> first = row_of(fresh, 5, /*in_training=*/true);
  EXPECT_NE(first, row_of(fresh, 6, /*in_training=*/true));
  EXPECT_EQ(row_of(fresh, 5), std::vector<float>(kWidth));
  for (const int64_t admit_after : {1, 2}) {
    Tables tables = tables_with({admit_after}, kAllBuckets, init::Normal{1});
    take_step(tables, {9, 8}, 1);
    take_step(tables, {5, 5}, 2);
    EXPECT_EQ(row_of(tables, 5), (std::vector{first[0] + 2, first[1] + 1}));
  }
}

TEST(KeyedTable, ForgetsAKeySoonAfterItsTimeAndNeverBefore) {
  Tables tables = tables_with({.evict_after = 20});
  take_step(tables, batch_of(1), 1);
  const int64_t size = tables.at(kName).size();
  for (int64_t step = 2; step <= 20; ++step) take_step(tables, {}, step);
  EXPECT_EQ(tables.at(kName).size(), size);
  for (int64_t step = 21; step <= 25; ++step) take_step(tables, {}, step);
  EXPECT_EQ(tables.at(kName).size(), 0);
}

TEST(KeyedTable, StaysWithinItsMemoryAndKeepsWhatIsInUse) {
  constexpr int64_t kBytes = 100'000;
  Tables tables = tables_with({.max_bytes = kBytes});
  for (int64_t step = 1; step <= 60; ++step) {
    std::vector<int64_t> keys = batch_of(step);
    keys.resize(100);
    keys.push_back(5);
    take_step(tables, keys, step);
  }
  const int64_t bytes = tables.at(kName).size() * ((2 * kWidth * 4) + Records::kMostOverhead);
  EXPECT_LE(bytes, kBytes);
  EXPECT_GT(bytes, kBytes / 2);
  EXPECT_EQ(row_of(tables, 5)[0], 60);
}

TEST(KeyedTable, IsTheSameInSharesAndAfterARestoreFromIncrements) {
  for (const Policy& policy : {Policy{}, Policy{2, 8}, Policy{2, 0, 60'000}}) {
    Tables whole = tables_with(policy);
    std::vector<Tables> shares;
    TensorMap saved;
    for (int64_t step = 1; step <= 30; ++step) {
      if (step % 10 == 1) {
        shares.clear();
        for (int64_t count = 2 + (step / 10), i = 0; i < count; ++i) {
          shares.push_back(tables_with(policy, share_of(kBuckets, i, count)));
          shares.back().restore(sources_of(saved), step - 1);
        }
      }
      std::vector<int64_t> keys = batch_of(step);
      take_step(whole, keys, step);
      std::ranges::reverse(keys);
      for (Tables& share : shares) take_step(share, keys, step);
      if (step % 2 == 1) continue;
      for (const Tables& share : shares) {
        ASSERT_TRUE(share.at(kName).can_tell_changes(step - 2));
        saved.merge(segments_of(share, step, step - 2));
      }
      ASSERT_EQ(contents_of(saved), contents_of(segments_of(whole, step))) << "step " << step;
    }
    EXPECT_EQ(std::ssize(contents_of(saved)), whole.at(kName).size());
    EXPECT_GT(whole.at(kName).size(), 300);
  }
}

TEST(KeyedTable, KnowsWhenItHasLostTrackOfRemovals) {
  Tables tables = tables_with({.evict_after = 1});
  std::vector<int64_t> of_one_bucket(100);
  std::iota(of_one_bucket.begin(), of_one_bucket.end(), 1);
  take_step(tables, of_one_bucket, 1);
  take_step(tables, {}, 2);
  EXPECT_FALSE(tables.at(kName).can_tell_changes(1));
  EXPECT_TRUE(tables.at(kName).can_tell_changes(2));
}

TEST(SavedTable, FindsKeysHoweverTheyAreSpread) {
  Tables tables = tables_with({});
  std::vector<int64_t> keys = {INT64_MIN, INT64_MAX, -1};
  for (int64_t i = 1; i < 2000; ++i) keys.push_back(i * i * 2);
  take_step(tables, keys, 1);
  const SavedTable saved(segments_of(tables, 1), kName, kWidth);
  for (const int64_t key : keys) {
    EXPECT_NE(saved.find(key), nullptr);
    EXPECT_EQ(saved.find(key ^ 1), nullptr);
  }
}

TEST(SavedTable, RefusesSegmentsOfOtherShapes) {
  Tables tables = tables_with({});
  take_step(tables, {5}, 1);
  TensorMap segments = segments_of(tables, 1);
  std::erase_if(segments, [](const auto& part) { return !is_for_model(PartName::parse(part.first)->part); });
  EXPECT_TRUE(segments_fit(sources_of(segments), kName, kWidth));
  EXPECT_FALSE(segments_fit(sources_of(segments), kName, kWidth + 1));
  segments.erase(beside(segments.begin()->first, kRows));
  EXPECT_FALSE(segments_fit(sources_of(segments), kName, kWidth));
}

}  // namespace
}  // namespace bivy::keyed
