#pragma once

#include "data/loader/order.h"
#include "data/table/table.h"
#include "features/preprocessing.h"
#include "nn/optimizer.h"
#include "params/dispatcher.h"
#include "train/options/job.h"

// A job's options in the terms of the parts that act on them.
namespace bivy::train {

/// `out` is what a command that has no run folder writes.
data::ReadOptions read_options(const Job& job, const std::string& out = "");
/// That, and whatever else the job writes rows to.
Texts outputs_of(const Job& job, const std::string& out);
features::Settings column_settings(const Job& job);
/// Nothing unless the job chooses a loss for amounts. Options that contradict each other are an InputError.
std::optional<features::Objective> objective_of(const Job& job);
/// Gives each label of two classes the job's threshold, if it has one.
void set_threshold(features::Preprocessing& preprocessing, const Job& job);
/// Refuses a job that names a column the table lacks, and spells its label and weight as the table does.
void match_column_names(Job& job, const data::Table& table);
/// Of the job's own model. One of Hugging Face's is imported, if that has not been done.
std::string model_path(const Job& job, const std::function<void(std::string_view)>& note = {});

// These need the job's defaults filled in.
data::OrderSettings order_settings(const Job& job);
params::Pacing pacing_of(const Job& job);
/// `last_step` is where the schedule ends.
optim::Optimizer optimizer_of(const Job& job, const Graph& model, int64_t last_step);

}  // namespace bivy::train
