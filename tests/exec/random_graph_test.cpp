#include "exec/random_graph.h"

#include <cmath>

namespace bivy::testing {
namespace {

TEST(RandomGraphs, MatchTheReferenceWithAndWithoutEachPassAndOnAnyWorkers) {
  const std::vector<Setting> settings = {
      {.threads = 2},
      {.optimizations = {.simplify = false}},
      {.optimizations = {.fuse = false}},
      {.optimizations = {.reuse_memory = false}},
      {.workers = 2, .optimizations = {false, false, false}},
      {.workers = 3},
      {.workers = 2, .optimizations = {.most_arena_bytes = 0}},
      {.threads = 2, .optimizations = {.least_band_bytes = 0}},
      {.workers = 2, .optimizations = {.fuse = false, .least_band_bytes = 0}},
  };
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    const Trial trial = random_trial(seed);
    const Outcome expected = trial.on_reference();
    ASSERT_TRUE(std::isfinite(expected[3].value.at(0))) << "the loss of seed " << seed << " would hide any fault";
    for (const Setting& setting : settings) EXPECT_TRUE(trial.gives(expected, setting, 5e-5)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace bivy::testing
