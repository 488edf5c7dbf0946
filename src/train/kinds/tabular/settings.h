#pragma once

#include "features/profile.h"
#include "train/kinds/tabular/architecture.h"
#include "train/options/job.h"

namespace bivy::train {

/// Fills in the defaults of the model's shape. They follow the data, and never the machine or the number of workers.
void settle_tabular(Job& job, const features::Preprocessing& preprocessing, int64_t rows);

inline constexpr int64_t kUsualCrosses = 8;

/// Just `model.crosses`.
void settle_crosses(Job& job, const features::Layout& layout, int64_t rows);
bool can_count_crosses(const Job& job);

// These are of a job that has those filled in.

tabular::Part tabular_part(const Job& job);
tabular::Architecture tabular_architecture(const Job& job, const features::Preprocessing& preprocessing,
                                           const features::Profile& profile);

/// Gives the labels what the job says of their losses, beyond what fitting them took.
void complete_objectives(features::Preprocessing& preprocessing, const Job& job);

}  // namespace bivy::train
