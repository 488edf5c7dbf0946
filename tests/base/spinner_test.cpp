#include "base/spinner.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace bivy {
namespace {

using namespace std::chrono_literals;

constexpr Spinner::Clock::time_point kMorning(1h);

/// Of a second in which it waits all the time, and each yield takes `cost`.
std::chrono::nanoseconds time_lost_to_yields(Spinner& spinner, Spinner::Clock::time_point start,
                                             std::chrono::nanoseconds cost) {
  std::chrono::nanoseconds lost{};
  for (auto now = start; now < start + 1s; now += 100us) {
    if (spinner.is_contended(now)) continue;
    spinner.note_yield(now, now + cost);
    now += cost;
    lost += cost;
  }
  return lost;
}

struct Waits {
  int slept = 0;
  std::chrono::nanoseconds spun{};
};

/// Of a thousand on a contended core. Every `nth` lasts for 4 ms, and the others for 60 us.
Waits wait_often(Spinner& spinner, int nth) {
  Waits waits;
  for (int i = 1; i <= 1000; ++i) {
    const std::chrono::nanoseconds length = i % nth == 0 ? 4ms : 60us;
    const std::chrono::nanoseconds patience = spinner.next_patience();
    waits.spun += std::min(length, patience);
    if (length < patience) continue;
    spinner.note_vain_spin(patience);
    ++waits.slept;
  }
  return waits;
}

TEST(Spinner, OnAQuietMachineItKeepsYielding) {
  Spinner spinner;
  spinner.note_yield(kMorning, kMorning + 200us);
  EXPECT_FALSE(spinner.is_contended(kMorning + 200us));
}

TEST(Spinner, OnABusyMachineItLosesFewSlices) {
  Spinner spinner;
  EXPECT_LE(time_lost_to_yields(spinner, kMorning, 4ms), 20ms);
  EXPECT_LE(time_lost_to_yields(spinner, kMorning + 1s, 4ms), 4ms);
}

TEST(Spinner, OneInterruptionIsSoonForgotten) {
  Spinner spinner;
  time_lost_to_yields(spinner, kMorning, 4ms);
  EXPECT_FALSE(spinner.is_contended(kMorning + 2s));
  spinner.note_yield(kMorning + 5s, kMorning + 5s + 4ms);
  EXPECT_TRUE(spinner.is_contended(kMorning + 5s + 5ms));
  EXPECT_FALSE(spinner.is_contended(kMorning + 5s + 20ms));
}

TEST(Spinner, OnlyLastingContentionIsLongAndThatEndsBeforeTheNextTry) {
  Spinner spinner;
  spinner.note_yield(kMorning, kMorning + 4ms);
  EXPECT_FALSE(spinner.is_long_contended(kMorning + 5ms));
  time_lost_to_yields(spinner, kMorning + 1s, 4ms);
  auto now = kMorning + 2s;
  EXPECT_TRUE(spinner.is_long_contended(now));
  while (spinner.is_long_contended(now)) now += 1ms;
  EXPECT_TRUE(spinner.is_contended(now + 50ms));
}

TEST(Spinner, ShortWaitsKeepTheCoreDespiteSomeLongOnes) {
  Spinner spinner;
  EXPECT_EQ(wait_often(spinner, 4).slept, 250);
}

TEST(Spinner, WhereAllWaitsAreLongItHardlySpinsUntilTheyAreShortAgain) {
  Spinner spinner;
  EXPECT_LT(wait_often(spinner, 1).spun, 1000 * 10us);
  EXPECT_LE(wait_often(spinner, 2000).slept, 64);
}

TEST(Spinner, AnOverlappedWaitLeavesTheCoreToOtherWork) {
  Spinner spinner;
  spinner.set_overlapped(true);
  EXPECT_LT(wait_often(spinner, 2000).spun, 1000 * 10us);
  spinner.set_overlapped(false);
  EXPECT_EQ(wait_often(spinner, 2000).slept, 0);
}

TEST(Spinner, AWaitThatHasSleptIsOneVainSpinHoweverOftenItWakes) {
  Spinner spinner;
  wait_often(spinner, 2000);
  const auto now = Spinner::Clock::now();
  spinner.note_yield(now, now + 1h);
  Spinner::Spin spin(spinner, 500us);
  EXPECT_TRUE(spin.turn(60us));
  for (int woken = 0; woken < 10; ++woken) EXPECT_FALSE(spin.turn(4ms));
  EXPECT_EQ(wait_often(spinner, 2000).slept, 0);
}

}  // namespace
}  // namespace bivy
