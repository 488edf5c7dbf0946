#pragma once

#include "exec/trial.h"

namespace bivy::testing {

/// Two training steps of a graph drawn from `seed`. It fetches several values, and assigns to variables both directly
/// and through an optimizer.
Trial random_trial(uint64_t seed);

}  // namespace bivy::testing
