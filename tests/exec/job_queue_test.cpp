#include "cpu/job_queue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "base/thread_pool.h"

namespace bivy::cpu {
namespace {

TEST(JobQueue, ATaskTakesItsOwnStretchInOrderAndThenTheOthersFromTheirEnds) {
  JobQueue queue(3, 9);
  EXPECT_EQ(queue.take(0), 0);
  std::vector<int64_t> taken;
  while (const std::optional<int64_t> job = queue.take(1)) taken.push_back(*job);
  EXPECT_EQ(taken, (std::vector<int64_t>{3, 4, 5, 8, 7, 6, 2, 1}));
  EXPECT_EQ(queue.take(0), std::nullopt);
}

TEST(JobQueue, EachJobIsTakenOnceByAnyNumberOfTasks) {
  ThreadPool pool(5);
  for (const int64_t tasks : {1, 2, 5, 32, 33, 100}) {
    for (const int64_t jobs : {0, 1, 7, 100, 10'000}) {
      JobQueue queue(tasks, jobs);
      std::vector<int> times(jobs);
      pool.run(tasks, [&](int64_t task) {
        while (const std::optional<int64_t> job = queue.take(task)) ++times.at(*job);
      });
      EXPECT_EQ(std::ranges::count(times, 1), jobs) << tasks << " tasks";
    }
  }
}

}  // namespace
}  // namespace bivy::cpu
