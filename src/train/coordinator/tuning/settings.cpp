#include "train/coordinator/tuning/settings.h"

namespace bivy::train {

TuningSettings::TuningSettings(const Job& job)
    : seed(static_cast<uint64_t>(*job.integer("seed"))),
      folds(*job.integer("folds")),
      metric(*job.text("metric")),
      holds_out_latest(job.text("valid_time").has_value()),
      trials(job.integer("trials")) {
  if (const auto budget = job.duration("budget")) budget_seconds = budget->count();
}

}  // namespace bivy::train
