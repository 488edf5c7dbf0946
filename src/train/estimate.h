#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace bivy::data {
struct Batch;
}

namespace bivy::train {

class Learner;

/// What a dry run finds out.
struct Estimate {
  int64_t parameters = 0;
  int64_t batch = 0;
  int64_t workers = 0;
  /// On each worker: the weights and the optimizer's state, and the step's own memory.
  int64_t state_bytes = 0;
  int64_t step_bytes = 0;
  /// By each worker in a step. Where that depends on the rows, the most.
  int64_t sent_bytes = 0;
  double step_seconds = 0;

  /// A few lines for the user.
  std::string text() const;
};

/// Takes a few steps on one batch, with all the other workers, and fills in what `known` lacks.
Estimate measure(Estimate known, Learner& learner, const data::Batch& batch, const std::function<void()>& check_in);

}  // namespace bivy::train
