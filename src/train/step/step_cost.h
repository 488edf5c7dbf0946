#pragma once

#include <cstdint>

#include "base/tensor.h"
#include "compile/plan.h"

namespace bivy::train {

/// What one step takes on a worker, in bytes: see Estimate. Traffic with servers is counted elsewhere.
struct StepCost {
  int64_t state_bytes = 0;
  int64_t step_bytes = 0;
  int64_t sent_bytes = 0;
  /// What it does to fit in memory.
  int64_t passes = 1;
  bool recomputes = false;
};

/// Of a step that runs `plan` this many times, in a group of `workers`.
StepCost cost_of(const TensorMap& variables, const Plan& plan, int64_t passes, int64_t workers);

}  // namespace bivy::train
