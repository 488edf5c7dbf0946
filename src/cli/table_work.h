#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "train/jobs/applying.h"
#include "train/options/job.h"

// What the command line and Python both do with a table. `job` holds the options that say what to read and how: data,
// column_names, csv.* and threads. `model` is anything that train::open_model takes.
namespace bivy::cli {

/// Takes a line for the user.
using Note = std::function<void(std::string_view)>;

/// Predicts, transforms, evaluates or explains, on the job's workers if it has any.
train::Applied apply_to_table(const std::string& name, const train::Job& job, const train::Apply& order,
                              const train::EngineOpener& open_engine, const train::Observer& observer);
/// `rows`, and the columns that have `drifted`, with the furthest first.
Json drift_of(const std::string& model, const train::Job& job, const train::Observer& observer);
/// `job` may also have a label, a weight and settings for columns.
Json inspect_table(train::Job job, const Note& note);

}  // namespace bivy::cli
