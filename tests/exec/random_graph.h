#pragma once

#include "exec/trial.h"

namespace bivy::testing {

/// Two training steps of a graph drawn from `seed`. It fetches several values, and assigns to variables both directly
/// and through an optimizer.
Trial random_trial(uint64_t seed);

/// How many to try. For a longer hunt: BIVY_RANDOM_GRAPHS=2000 build/tests/exec_test --gtest_filter='RandomGraphs.*'
uint64_t graph_count();

}  // namespace bivy::testing
