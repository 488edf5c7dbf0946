#include "train/report/story.h"

#include <gtest/gtest.h>

namespace bivy::train {
namespace {

bool advises_more_threads(double seconds_without_core) {
  Story story;
  story.times[0] = {"worker 0", Pace{.seconds = 10, .without_core = seconds_without_core, .steps = 100}};
  return bottleneck(story).find("more workers or threads should") != std::string::npos;
}

TEST(Story, MoreThreadsAreAdvisedOnlyWhereThereAreCoresForThem) {
  EXPECT_TRUE(advises_more_threads(0.1));
  EXPECT_FALSE(advises_more_threads(6));
}

}  // namespace
}  // namespace bivy::train
