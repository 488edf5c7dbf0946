#include "cli/progress.h"

#include <gtest/gtest.h>

#include <sstream>

namespace bivy::cli {
namespace {

using namespace std::chrono_literals;

constexpr Progress::Clock::time_point kStart;

Progress::Status training(int64_t done) {
  return {.phase = "training", .done = done, .total = 1000, .epoch = 2, .loss = 0.5, .rows_per_second = 123'456};
}

/// What the terminal's last line shows.
std::string last_line(const std::ostringstream& out) { return out.str().substr(out.str().rfind("\x1b[K") + 3); }

TEST(Progress, PlainLinesComeEveryFewSecondsAndTimeTheWorkSeen) {
  std::ostringstream out;
  Progress progress(out, [] { return 0; });
  for (int second = 0; second < 8; ++second) progress.update(training(500 + second), kStart + (second * 1s));
  progress.update(training(1000), kStart + 8s);
  progress.message("saved");
  progress.finish();
  EXPECT_EQ(out.str(),
            "training  50%  epoch 2  loss 0.5000  123k rows/s  8m15s left\n"
            "training  100%  epoch 2  loss 0.5000  123k rows/s\n"
            "saved\n");
}

TEST(Progress, WithNoTotalItCounts) {
  std::ostringstream out;
  Progress progress(out, [] { return 80; });
  progress.update({.phase = "reading", .done = 12345}, kStart);
  EXPECT_EQ(last_line(out), "reading  12,345");
}

TEST(Progress, TheBarFitsAnyWidth) {
  std::ostringstream out;
  int columns = 80;
  Progress progress(out, [&] { return columns; });
  progress.update(training(0), kStart);
  progress.update(training(500), kStart + 10s);
  EXPECT_EQ(last_line(out), "training [=========         ]  50%  epoch 2  loss 0.5000  123k rows/s  10s left");
  for (columns = 1; columns < 150; ++columns) {
    progress.update(training(500 + (5 * columns)), kStart + 10s + (columns * 1s));
    EXPECT_LT(last_line(out).size(), columns);
  }
  EXPECT_EQ(out.str().find('\n'), std::string::npos);
}

TEST(Progress, AnotherPhaseInBetweenDoesNotResetTheEstimate) {
  std::ostringstream out;
  Progress progress(out, [] { return 120; });
  progress.update(training(0), kStart);
  progress.update({.phase = "validating"}, kStart + 1s);
  progress.update(training(1), kStart + 10s);
  EXPECT_TRUE(last_line(out).ends_with("2h46m left")) << last_line(out);
}

TEST(Progress, MessagesStayAboveTheBarWhichGoesAtTheEnd) {
  std::ostringstream out;
  {
    Progress progress(out, [] { return 80; });
    progress.update({.phase = "reading"}, kStart);
    progress.message("saved");
    EXPECT_EQ(last_line(out), "saved\nreading  0");
  }
  EXPECT_EQ(last_line(out), "");
}

}  // namespace
}  // namespace bivy::cli
