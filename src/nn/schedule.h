#pragma once

#include <variant>

#include "graph/graph.h"

namespace bivy::optim {

/// How the learning rate changes from step to step.
struct Schedule {
  struct Constant {};
  /// Half a cosine, from the end of the warm-up down to `final_ratio` at `total_steps`.
  struct Cosine {
    int64_t total_steps = 1;
    double final_ratio = 0;
  };
  /// A line, from the end of the warm-up down to `final_ratio` at `total_steps`. As in transformers, this one's warm-up
  /// starts from a rate of 0, and so ends a step later than the others'.
  struct Linear {
    int64_t total_steps = 1;
    double final_ratio = 0;
  };
  /// PyTorch's OneCycleLR: half a cosine up from `first_ratio` over `rising_steps`, and another down to `final_ratio`.
  struct OneCycle {
    int64_t total_steps = 1;
    double rising_steps = 0;
    double first_ratio = 0;
    double final_ratio = 0;
  };
  /// Times `gamma` after each `every` steps, counted from the first.
  struct Stepwise {
    int64_t every = 1;
    double gamma = 0.1;
  };
  /// Any function of the step: a float32 scalar, of any graph, that follows from nn::step_count alone.
  struct Custom {
    Value factor;
  };

  std::variant<Constant, Cosine, Linear, OneCycle, Stepwise, Custom> decay;
  /// The rate climbs in a line, and is whole at this step.
  int64_t warmup_steps = 0;

  /// What to multiply the rate by when `steps_taken`, a float32 scalar, steps have gone before.
  Value factor(const Value& steps_taken) const;
};

}  // namespace bivy::optim
