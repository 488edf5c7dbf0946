#include "exec/random_graph.h"

#include <cmath>
#include <cstdlib>

namespace bivy::testing {
namespace {

// For a longer hunt: BIVY_RANDOM_GRAPHS=2000 build/tests/exec_test --gtest_filter='RandomGraphs.*'
uint64_t graph_count() {
  const char* asked = std::getenv("BIVY_RANDOM_GRAPHS");
  return asked == nullptr ? 20 : std::stoull(asked);
}

TEST(RandomGraphs, MatchTheReferenceWithAndWithoutEachPassAndOnAnyWorkers) {
  const std::vector<Setting> settings = {
      {.threads = 2},
      {.optimizations = {.simplify = false}},
      {.optimizations = {.fuse = false}},
      {.optimizations = {.reuse_memory = false}},
      {.workers = 2, .optimizations = {false, false, false}},
      {.workers = 3},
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
