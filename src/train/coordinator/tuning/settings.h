#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "train/options/job.h"

namespace bivy::train {

/// What a tuning takes from its job.
struct TuningSettings {
  explicit TuningSettings(const Job& job);

  uint64_t seed;
  int64_t folds;
  std::string metric;
  bool holds_out_latest;
  std::optional<int64_t> trials;
  std::optional<double> budget_seconds;
};

}  // namespace bivy::train
