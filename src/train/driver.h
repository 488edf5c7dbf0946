#pragma once

#include <filesystem>

#include "train/estimate.h"
#include "train/job/job.h"
#include "train/observer.h"
#include "train/run_state.h"

namespace bivy::train {

struct Outcome {
  /// The observer or a worker stopped it. It has a checkpoint and a model all the same.
  bool stopped = false;
  Standing standing;
  double seconds = 0;
  /// With `profile`, the first worker's table of ops.
  std::string profile;
  /// All that a dry run gives.
  std::optional<Estimate> estimate;
};

/// Runs a job as its coordinator, with workers that run `program`. A failure is thrown, and noted in summary.json.
Outcome run_job(Job job, const std::filesystem::path& program, const Observer& observer);

}  // namespace bivy::train
