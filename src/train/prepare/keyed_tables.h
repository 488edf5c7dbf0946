#pragma once

#include "features/settings.h"
#include "models/model.h"
#include "train/options/job.h"

namespace bivy::train {

/// Gives each keyed table the policy that `columns` has for the columns that are looked up in it, and otherwise leaves
/// it the one that it has. Refuses a job that cannot train such tables.
void settle_keyed_tables(models::Model& model, const Job& job, const features::Settings& columns);

}  // namespace bivy::train
