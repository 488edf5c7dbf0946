#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "base/limits.h"
#include "base/random.h"
#include "base/tensor.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace bivy {
namespace {

using testing::throws;

TEST(Tensor, SlicesShareMemoryAndClonesDoNot) {
  const Tensor whole = Tensor::of<float>({3, 2}, {0, 1, 2, 3, 4, 5});
  const Tensor copy = whole.clone();
  whole.slice_rows(1, 2).values<float>()[0] = 9;
  EXPECT_EQ(whole.at(2), 9);
  EXPECT_EQ(copy.at(2), 2);
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_TRUE(throws<InputError>([] { return Tensor(DType::Float32, {2, -1}); }, {"[2, -1]"}));
  EXPECT_TRUE(throws<InputError>([] { return Tensor(DType::Float32, {int64_t{1} << 40, int64_t{1} << 40}); }));
}

TEST(ThreadPool, RunsEveryTaskOnceAlsoWhenNested) {
  ThreadPool pool(3);
  for (int64_t count = 0; count < 200; ++count) {
    std::vector<std::atomic<int>> visits(count * 2);
    pool.run(count, [&](int64_t i) { pool.run(2, [&](int64_t j) { ++visits[(i * 2) + j]; }); });
    for (const auto& visit : visits) ASSERT_EQ(visit, 1);
  }
}

TEST(ThreadPool, GivesEachThreadTheSameTaskInEveryCall) {
  ThreadPool pool(4);
  const auto threads_by_task = [&] {
    std::vector<std::thread::id> threads(4);
    std::latch all_begun(4);
    pool.run(4, [&](int64_t task) {
      threads[task] = std::this_thread::get_id();
      all_begun.arrive_and_wait();
    });
    return threads;
  };
  const std::vector<std::thread::id> first = threads_by_task();
  EXPECT_EQ(first[0], std::this_thread::get_id());
  for (int round = 0; round < 50; ++round) ASSERT_EQ(threads_by_task(), first);
}

TEST(ThreadPool, ReportsTheFirstFailureAndStaysUsable) {
  ThreadPool pool(4);
  const auto fail_from_five = [](int64_t i) {
    if (i >= 5) throw InputError("task {}.", i);
  };
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(throws<InputError>([&] { pool.run(50, fail_from_five); }, {"task 5."}));
  }
}

TEST(Limits, FollowAnAncestorsQuotaInCgroupV2) {
  const testing::Scratch root;
  root.write("proc/self/cgroup", "0::/jobs/one\n");
  root.write("sys/fs/cgroup/jobs/one/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/jobs/one/memory.max", "max\n");
  EXPECT_EQ(usable_cores(root.root()), usable_cores(root.path("nothing")));
  root.write("sys/fs/cgroup/jobs/cpu.max", "150000 100000\n");
  root.write("sys/fs/cgroup/jobs/memory.max", "1048576\n");
  EXPECT_EQ(usable_cores(root.root()), 1);
  EXPECT_EQ(usable_memory(root.root()), 1048576);
}

TEST(Limits, FollowCgroupV1) {
  const testing::Scratch root;
  root.write("proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(usable_cores(root.root()), 1);
  EXPECT_EQ(usable_memory(root.root()), 4096);
}

TEST(Random, IsSplitMix64) {
  EXPECT_EQ(random_bits(0, 0), 0xe220a8397b1dcdafULL);
  EXPECT_EQ(random_bits(0, 1), 0x6e789e6aa1b965f4ULL);
}

TEST(Text, KeepsUsersTextOnOneHarmlessLine) {
  EXPECT_EQ(quote("a\n\x1b[2J\"é"), R"("a\n\x1b[2J\"é")");
  EXPECT_LT(quote(std::string(10000, 'x')).size(), 100U);
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> known = {"income", "age", "hours"};
  EXPECT_EQ(did_you_mean("Incom", known), " Did you mean \"income\"?");
  EXPECT_EQ(did_you_mean("country", known), "");
  EXPECT_EQ(quote_list(known), R"("income", "age" and "hours")");
  EXPECT_EQ(quote_list(known, 1), R"("income" and 2 more)");
  EXPECT_EQ(counted(1234567, "row"), "1,234,567 rows");
}

TEST(Text, ASwapOfNeighboursIsOneEdit) {
  const auto suggests = [](std::string_view given, const std::vector<std::string>& known, std::string_view meant) {
    EXPECT_EQ(did_you_mean(given, known), " Did you mean " + quote(meant) + "?");
  };
  suggests("rl", {"lr"}, "lr");
  suggests("trian", {"tried", "train"}, "train");
  suggests("peohcs", {"epochs"}, "epochs");
}

}  // namespace
}  // namespace bivy
