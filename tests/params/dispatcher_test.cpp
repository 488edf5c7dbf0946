#include "params/dispatcher.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "base/random.h"

namespace bivy::params {
namespace {

using namespace std::chrono_literals;
using enum Pacing::Mode;

constexpr Dispatcher::Clock::time_point kNow;

Dispatcher open(const Pacing& pacing, int workers, int64_t gate = 100) {
  Dispatcher dispatcher(pacing, 0);
  dispatcher.regroup(workers);
  dispatcher.set_gate(gate);
  return dispatcher;
}

TEST(Dispatcher, ASynchronousStepWaitsForEveryPartAndWeighsTheirLosses) {
  Dispatcher dispatcher = open({Sync}, 2);
  dispatcher.hand_in(0, *dispatcher.issue(0, kNow), 3, 1, kNow);
  EXPECT_FALSE(dispatcher.issue(0, kNow + 1h));
  EXPECT_EQ(dispatcher.done(), 0);
  dispatcher.hand_in(1, *dispatcher.issue(1, kNow), 1, 5, kNow);
  EXPECT_EQ(dispatcher.losses_after(0, 0), std::vector<float>{2});
}

TEST(Dispatcher, ABackupStandsInForASlowWorkerWhoseGradientIsThenDropped) {
  Dispatcher dispatcher = open({Sync, 1}, 3);
  const Ticket slow = *dispatcher.issue(0, kNow);
  for (const int worker : {1, 2}) dispatcher.hand_in(worker, *dispatcher.issue(worker, kNow), 1, 1, kNow);
  EXPECT_EQ(dispatcher.done(), 1);
  dispatcher.hand_in(0, slow, 1, 1, kNow);
  EXPECT_EQ(dispatcher.dropped(), 1);
}

TEST(Dispatcher, StalenessHoldsTheFastBack) {
  Dispatcher dispatcher = open({.mode = Async, .staleness = 2}, 2);
  const Ticket slow = *dispatcher.issue(0, kNow);
  for (int i = 0; i < 2; ++i) dispatcher.hand_in(1, *dispatcher.issue(1, kNow), 1, 1, kNow);
  EXPECT_FALSE(dispatcher.issue(1, kNow));
  dispatcher.hand_in(0, slow, 1, 1, kNow);
  EXPECT_EQ(dispatcher.issue(1, kNow)->step, 4);
}

TEST(Dispatcher, EveryStepUpToTheGateCompletesWhateverTheOrderAndTheLosses) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Pacing pacing = std::to_array<Pacing>({{Sync}, {Sync, 1}, {Async}, {Async, 0, 1}}).at(seed % 4);
    Dispatcher dispatcher = open(pacing, 3, 20);
    std::vector<std::optional<Ticket>> held(3);
    for (uint64_t turn = 0; !dispatcher.at_rest(); ++turn) {
      ASSERT_LT(turn, 10'000) << "seed " << seed;
      const auto worker = static_cast<int>(random_below(seed, turn, held.size()));
      if (random_below(~seed, turn, 40) == 0) {
        held.assign(1 + random_below(seed + 99, turn, 4), std::nullopt);
        dispatcher.regroup(static_cast<int>(held.size()));
        dispatcher.set_gate(20);
      } else if (const std::optional<Ticket> ticket = std::exchange(held[worker], std::nullopt)) {
        dispatcher.hand_in(worker, *ticket, 1, static_cast<double>(ticket->step), kNow);
      } else {
        held[worker] = dispatcher.issue(worker, kNow);
      }
    }
    const std::vector<float> losses = dispatcher.losses_after(0, 0);
    ASSERT_EQ(losses.size(), 20);
    for (size_t i = 0; i < losses.size(); ++i) EXPECT_EQ(losses[i], i + 1);
  }
}

}  // namespace
}  // namespace bivy::params
