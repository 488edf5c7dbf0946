#pragma once

#include "models/model.h"
#include "train/options/job.h"

// The values of `auto`. They follow the data, and never the machine or the number of workers.
namespace bivy::train {

/// Whether the job says how long to train, and so does not stop early.
bool has_length(const Job& job);
/// Whether the run's model has the weights that validated best, and not the last ones.
bool keeps_best(const Job& job);
/// What in the job must know the last step, such as "the cosine schedule".
std::optional<std::string> what_needs_length(const Job& job);
/// The flag of an option that has no use without validation.
std::optional<std::string> what_needs_validation(const Job& job);

/// Unless the job names an optimizer, gives it the model's own, but for the settings that the job has. Then checks it.
void adopt_optimizer(Job& job, const models::OwnOptimizer& own);

/// Fills in the validation, the batch, the optimizer and the length. `fixed_batch` is set if the model takes no other.
void settle_training(Job& job, int64_t rows, std::optional<int64_t> fixed_batch);

/// Fills in the optimizer's settings alone.
void settle_optimizer(Job& job);
/// Of a tuning. The model's defaults may follow from it.
void settle_folds(Job& job, int64_t rows);

/// Fills in what `job` leaves open from the job that it resumes.
void settle_from(Job& job, const Job& earlier);

}  // namespace bivy::train
