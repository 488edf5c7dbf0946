#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/score.h"
#include "train/job/job.h"

// What the command line and Python both do with a table. `job` holds the options that say what to read and how: data,
// column_names, csv.* and threads. `model` is anything that train::open_model takes.
namespace bivy::cli {

/// Takes a line for the user.
using Note = std::function<void(std::string_view)>;

/// Gives the number of rows written.
int64_t predict_table(const std::string& model, const train::Job& job, const std::vector<std::string>& keep,
                      const std::string& out, const Note& note);
int64_t transform_table(const std::string& model, const train::Job& job, const std::vector<std::string>& keep,
                        const std::string& out, const Note& note);
models::Metrics evaluate_table(const std::string& model, const train::Job& job, const Note& note);
/// `job` may also have a label, a weight and settings for columns.
Json inspect_table(train::Job job, const Note& note);

}  // namespace bivy::cli
