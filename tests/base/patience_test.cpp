#include "base/patience.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/spinner.h"

namespace bivy {
namespace {

using namespace std::chrono_literals;

struct Waits {
  int slept = 0;
  std::chrono::nanoseconds spun{};
};

/// Of a thousand on a contended core. Every `nth` lasts for 4 ms, and the others for 60 us.
Waits wait_often(Patience& patience, int nth) {
  Waits waits;
  for (int i = 1; i <= 1000; ++i) {
    const std::chrono::nanoseconds length = i % nth == 0 ? 4ms : 60us;
    const std::chrono::nanoseconds given = patience.next();
    waits.spun += std::min(length, given);
    if (length < given) continue;
    patience.note_failure(given);
    ++waits.slept;
  }
  return waits;
}

TEST(Patience, ShortWaitsKeepTheCoreDespiteSomeLongOnes) {
  Patience patience;
  EXPECT_EQ(wait_often(patience, 4).slept, 250);
}

TEST(Patience, WhereAllWaitsAreLongItHardlySpinsUntilTheyAreShortAgain) {
  Patience patience;
  EXPECT_LT(wait_often(patience, 1).spun, 1000 * 10us);
  EXPECT_LE(wait_often(patience, 2000).slept, 64);
}

TEST(Patience, AnOverlappedWaitLeavesTheCoreToOtherWork) {
  Patience patience;
  patience.set_overlapped(true);
  EXPECT_LT(wait_often(patience, 2000).spun, 1000 * 10us);
  patience.set_overlapped(false);
  EXPECT_EQ(wait_often(patience, 2000).slept, 0);
}

TEST(Patience, AWaitThatHasSleptIsOneFailureHoweverOftenItWakes) {
  Patience patience;
  wait_often(patience, 2000);
  Spinner spinner;
  const auto now = Spinner::Clock::now();
  spinner.note_yield(now, now + 1h);
  Spin spin(spinner, patience, 500us);
  EXPECT_TRUE(spin.turn(60us));
  for (int woken = 0; woken < 10; ++woken) EXPECT_FALSE(spin.turn(4ms));
  EXPECT_EQ(wait_often(patience, 2000).slept, 0);
}

}  // namespace
}  // namespace bivy
