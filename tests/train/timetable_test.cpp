#include "train/protocol/timetable.h"

#include <gtest/gtest.h>

#include "jobs.h"

namespace bivy::train {
namespace {

using testing::complete_job;

/// Gives the steps that validated, when each validation has the next of `losses`, and the last for ever after.
std::vector<int64_t> run(const Timetable& timetable, Progress& progress, const std::vector<double>& losses) {
  constexpr int64_t kFarTooManySteps = 1'000'000;
  std::vector<int64_t> validated;
  while (!timetable.finished(progress) && progress.step < kFarTooManySteps) {
    if (!timetable.validates_after(++progress.step)) continue;
    timetable.record(progress, {.rows = 1, .loss = losses[std::min(validated.size(), losses.size() - 1)]});
    validated.push_back(progress.step);
  }
  EXPECT_TRUE(timetable.finished(progress));
  return validated;
}

TEST(Timetable, RowsThatAreForOneEpochAreSpentAtItsEnd) {
  const RunPlan second{.first_step = 7, .epochs_before = 1, .epoch_steps = 3};
  const Timetable timetable(complete_job({{"batch", "10"}, {"epochs", "3"}}), 25, 0, second);
  EXPECT_EQ(timetable.epoch_of(8), 2);
  EXPECT_EQ(timetable.next_rest(7), 10);
  EXPECT_EQ(timetable.horizon(), 13);
  EXPECT_FALSE(timetable.is_spent({.step = 9}));
  EXPECT_TRUE(timetable.is_spent({.step = 10}));
  EXPECT_FALSE(timetable.finished({.step = 10}));
}

TEST(Timetable, AnEpochEndsWithItsShortBatch) {
  const Timetable timetable(complete_job({{"batch", "10"}, {"epochs", "2"}}), 25, 0);
  EXPECT_EQ(timetable.last_step({}), 6);
  EXPECT_EQ(timetable.epoch_of(1), 1);
  EXPECT_EQ(timetable.epoch_of(3), 1);
  EXPECT_EQ(timetable.epoch_of(4), 2);
  EXPECT_EQ(timetable.cursor_after(2).epoch, 0);
  EXPECT_EQ(timetable.cursor_after(2).step, 2);
  EXPECT_EQ(timetable.cursor_after(3).epoch, 1);
  EXPECT_EQ(timetable.cursor_after(3).step, 0);
}

TEST(Timetable, TheShorterOfEpochsAndStepsEndsTheRun) {
  for (const auto& [steps, expected] : {std::pair("4", 4), std::pair("50", 6)}) {
    const Timetable timetable(complete_job({{"batch", "10"}, {"epochs", "2"}, {"steps", steps}}), 25, 0);
    Progress progress;
    EXPECT_TRUE(run(timetable, progress, {1}).empty());
    EXPECT_EQ(progress.step, expected);
    EXPECT_FALSE(timetable.stops_early());
  }
}

TEST(Timetable, AFixedLengthKeepsTheLastWeightsAndValidatesThem) {
  const Timetable timetable(complete_job({{"batch", "10"}, {"steps", "25"}}), 100, 10);
  Progress progress;
  EXPECT_EQ(run(timetable, progress, {1, 2, 3}), (std::vector<int64_t>{10, 20, 25}));
  EXPECT_EQ(progress.valid_step, 25);
  EXPECT_EQ(progress.valid->loss, 3);
}

TEST(Timetable, AFixedLengthMayKeepTheBestAndStoppingEarlyTheLast) {
  Progress fixed;
  const Timetable best(complete_job({{"batch", "10"}, {"steps", "45"}, {"keep_best", "true"}}), 100, 10);
  EXPECT_EQ(run(best, fixed, {2, 1, 3}), (std::vector<int64_t>{10, 20, 30, 40, 45}));
  EXPECT_EQ(fixed.valid_step, 20);
  Progress early;
  run(Timetable(complete_job({{"batch", "10"}, {"patience", "2"}, {"keep_best", "false"}}), 100, 10), early, {2, 1, 3});
  EXPECT_EQ(early.valid_step, 40);
}

TEST(Timetable, AnIntervalCountsStepsAcrossEpochs) {
  const Job job = complete_job({{"batch", "10"}, {"epochs", "2"}, {"valid_every", "7"}});
  Progress progress;
  EXPECT_EQ(run(Timetable(job, 100, 10), progress, {1}), (std::vector<int64_t>{7, 14, 20}));
  EXPECT_EQ(Timetable(job, 100, 10, {.epoch_steps = 10}).next_rest(7), 10);
  const Timetable second(job, 100, 10, {.first_step = 10, .epochs_before = 1, .epoch_steps = 10});
  EXPECT_EQ(second.next_rest(10), 14);
  EXPECT_TRUE(second.validates_after(14));
  const Timetable early(complete_job({{"batch", "10"}, {"patience", "3"}, {"valid_every", "7"}}), 100, 10);
  EXPECT_EQ(early.last_step({.step = 8}), 28);
}

TEST(Timetable, StopsWhenPatienceRunsOutAndKeepsTheBest) {
  const Timetable timetable(complete_job({{"batch", "10"}, {"patience", "2"}}), 100, 10);
  Progress progress;
  EXPECT_TRUE(timetable.stops_early());
  EXPECT_EQ(run(timetable, progress, {0.9, 0.95, 0.5, 0.6, 0.7}).size(), 5);
  EXPECT_EQ(progress.valid_step, 30);
  EXPECT_EQ(progress.valid->loss, 0.5);
  EXPECT_EQ(timetable.last_step(progress), 50);
}

TEST(Timetable, TinyGainsMoveTheBestWeightsButDoNotPutOffTheEnd) {
  const Timetable timetable(complete_job({{"batch", "10"}, {"patience", "2"}}), 100, 10);
  Progress progress;
  EXPECT_EQ(run(timetable, progress, {0.5, 0.5 - 1e-9, 0.5 - 2e-9, 0.1}).size(), 3);
  EXPECT_EQ(progress.valid_step, 30);
}

TEST(Timetable, ALossThatFallsForEverStillEnds) {
  std::vector<double> halving = {1};
  while (halving.size() < 200) halving.push_back(halving.back() / 2);
  Progress progress;
  const Timetable timetable(complete_job({{"batch", "10"}, {"patience", "2"}}), 100, 10);
  EXPECT_LT(run(timetable, progress, halving).size(), 50);
}

TEST(Timetable, ALongEpochIsValidatedSeveralTimesUnlessThatCostsTooMuch) {
  const Job job = complete_job({{"batch", "10"}, {"epochs", "1"}});
  Progress cheap;
  const std::vector<int64_t> validated = run(Timetable(job, 100'001, 100), cheap, {1});
  ASSERT_GT(validated.size(), 1);
  EXPECT_EQ(validated.back(), 10'001);
  Progress costly;
  EXPECT_EQ(run(Timetable(job, 100'001, 100'000), costly, {1}), std::vector<int64_t>{10'001});
}

TEST(Timetable, TheGreatestPatienceDoesNotOverflow) {
  const Timetable timetable(complete_job({{"batch", "1"}, {"patience", "1000000000000"}}), int64_t{1} << 40, 10);
  EXPECT_GT(timetable.last_step({}), int64_t{1} << 40);
}

}  // namespace
}  // namespace bivy::train
