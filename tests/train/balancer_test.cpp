#include "train/coordinator/balancer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/batch_partition.h"
#include "base/random.h"
#include "train/coordinator/settings.h"
#include "train/jobs.h"
#include "train/step/batch_parts.h"

namespace bivy::train {
namespace {

/// Workers whose steps take as long as their shares and their slowness say.
class ModelGroup {
 public:
  ModelGroup(size_t workers, double fixed_work, int fewest = 1)
      : slowness(workers, 1), members(workers), fixed_work_(fixed_work), balancer_({.rows = 1024, .fewest = fewest}) {
    std::iota(members.begin(), members.end(), 0);
    regroup();
  }

  void pass(int seconds) {
    for (int second = 0; second < seconds; ++second) {
      now_ += Seconds(1);
      if (!report()) probe();
    }
  }

  double step_seconds() const {
    double longest = 0;
    for (size_t rank = 0; rank < members.size(); ++rank) longest = std::max(longest, busy(rank));
    return longest;
  }

  std::vector<double> slowness;
  /// How far each time may be off.
  double noise = 0;
  double fitting_share = 1;
  std::vector<int> members;
  std::vector<double> shares;
  int changes = 0;

 private:
  double busy(size_t rank) const { return 0.01 * slowness[members[rank]] * (fixed_work_ + shares[rank]); }

  void regroup() {
    std::ranges::sort(members);
    shares = shares_of(balancer_.begin(members, now_));
    now_ += Seconds(0.1);
  }

  bool report() {
    const double step = step_seconds() * (1 + noise);
    for (size_t rank = 0; rank < members.size(); ++rank) {
      const double own = busy(rank) * (1 + (noise * ((2 * random_unit(0, draws_++)) - 1)));
      const Pace pace{.seconds = 1,
                      .network = 1 - (own / step),
                      .steps = std::llround(1 / step),
                      .room_to_grow = fitting_share / shares[rank]};
      if (const std::optional<Balancer::Change> change = balancer_.hear(members[rank], pace, now_)) {
        for (const int worker : change->left_out) std::erase(members, worker);
        ++changes;
        regroup();
        return true;
      }
    }
    return false;
  }

  void probe() {
    for (const int worker : balancer_.due_for_probe(now_)) {
      if (!balancer_.hear_probe(worker, 1 / slowness[worker], now_)) continue;
      members.push_back(worker);
      regroup();
    }
  }

  double fixed_work_;
  Balancer balancer_;
  Seconds now_{};
  uint64_t draws_ = 0;
};

TEST(Balancer, AWorkerAtAThirdOfItsSpeedCostsLittleMoreThanItMustAndThenNothing) {
  for (const double fixed_work : {0.0, 0.05, 0.2, 0.5, 1.0}) {
    ModelGroup group(2, fixed_work);
    const double quiet = group.step_seconds();
    group.pass(5);
    group.slowness[1] = 3;
    group.pass(15);
    EXPECT_GT(quiet / group.step_seconds(), 0.6) << fixed_work;
    group.slowness[1] = 1;
    group.pass(15);
    EXPECT_EQ(group.shares, (std::vector{0.5, 0.5})) << fixed_work;
  }
}

TEST(Balancer, NoiseAndAPassingDelayChangeNothing) {
  for (const size_t workers : {2, 8, 64}) {
    ModelGroup group(workers, 0.02);
    group.noise = 0.08;
    group.pass(300);
    group.slowness[0] = 5;
    group.pass(2);
    group.slowness[0] = 1;
    group.pass(10);
    EXPECT_EQ(group.changes, 0) << workers;
  }
}

TEST(Balancer, GreatNoiseChangesTheSharesOnlyNowAndThen) {
  ModelGroup group(2, 0.2);
  group.noise = 0.4;
  group.pass(1200);
  EXPECT_LE(group.changes, 25);
}

TEST(Balancer, ThoseThatOnlySlowTheRestAreLeftOutUnlessTheyAreNeeded) {
  for (const int fewest : {1, 8}) {
    ModelGroup group(8, 0.05, fewest);
    group.slowness[2] = group.slowness[5] = 20;
    group.pass(30);
    EXPECT_EQ(group.members.size(), fewest == 1 ? 6 : 8);
    EXPECT_EQ(std::ranges::count(group.members, 2) + std::ranges::count(group.members, 5), fewest == 1 ? 0 : 2);
  }
}

TEST(Balancer, NoWorkerGetsMoreThanTwoEvenShares) {
  ModelGroup group(8, 0);
  group.slowness[3] = 0.1;
  group.pass(30);
  EXPECT_EQ(group.shares[3], 0.25);
}

TEST(Balancer, NoWorkerGetsMoreThanItsMemoryHolds) {
  ModelGroup group(2, 0.5);
  group.fitting_share = 0.625;
  group.slowness[1] = 10;
  group.pass(30);
  EXPECT_EQ(group.shares, (std::vector{0.625, 0.375}));
}

TEST(Balancer, ALoadThatComesInBurstsDoesNotKeepRegroupingTheJob) {
  ModelGroup group(2, 1);
  for (int burst = 0; burst < 30; ++burst) {
    group.slowness[1] = 5;
    group.pass(12);
    group.slowness[1] = 1;
    group.pass(4);
  }
  EXPECT_LE(group.changes, 5);
}

TEST(Balancer, IsOnForAClusterWhereTheResultStaysTheSame) {
  const auto balances = [](testing::Assignments options) {
    return balancer_settings(testing::job_of(options, testing::complete_job({{"batch", "64"}}))).has_value();
  };
  EXPECT_FALSE(balances({}));
  EXPECT_TRUE(balances({{"balance", "true"}}));
  EXPECT_TRUE(balances({{"on", "yarn"}}));
  EXPECT_FALSE(balances({{"on", "yarn"}, {"balance", "false"}}));
  EXPECT_FALSE(balances({{"on", "yarn"}, {"strategy", "average"}}));
}

TEST(UnevenShares, ThePartsOfABatchCoverEachShareAndFollowThePartition) {
  for (const std::vector<int64_t>& weights : {std::vector<int64_t>{1, 1, 1}, {5, 0, 11}, {1, 30, 1}}) {
    const BatchPartition partition(weights);
    for (int64_t rows = 1; rows < 200; ++rows) {
      for (int rank = 0; rank < 3; ++rank) {
        const int64_t own = partition.share(rows, rank).size();
        EXPECT_LE(own, partition.largest_share(rows, rank));
        int64_t covered = 0;
        int64_t next_own_row = partition.share(rows, rank).begin;
        for (const BatchPart& part : parts_of({{"x", Tensor(DType::Float32, {own})}}, rows, partition, rank, 4)) {
          EXPECT_EQ(part.rows.at("x").rows(), partition.share(part.global_rows, rank).size());
          const Range share = partition.share(part.global_rows, rank);
          EXPECT_EQ(share.begin + part.shift, std::exchange(next_own_row, next_own_row + share.size()));
          covered += part.global_rows;
        }
        EXPECT_EQ(covered, rows);
      }
    }
  }
}

}  // namespace
}  // namespace bivy::train
