#include "base/spinner.h"

#include <gtest/gtest.h>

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

TEST(Spinner, OnlyLastingContentionStaysAndThatEndsBeforeTheNextTry) {
  Spinner spinner;
  spinner.note_yield(kMorning, kMorning + 4ms);
  EXPECT_FALSE(spinner.stays_contended(kMorning + 5ms));
  time_lost_to_yields(spinner, kMorning + 1s, 4ms);
  auto now = kMorning + 2s;
  EXPECT_TRUE(spinner.stays_contended(now));
  while (spinner.stays_contended(now)) now += 1ms;
  EXPECT_TRUE(spinner.is_contended(now + 50ms));
}

}  // namespace
}  // namespace bivy
