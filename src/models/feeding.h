#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/table/table.h"
#include "features/fit.h"
#include "models/model.h"

// Connecting a user's network to the columns of a table.
namespace bivy::models {

/// The job's `inputs`: for some of the graph's inputs, the columns to preprocess and feed to each.
using FittedInputs = std::map<std::string, std::vector<std::string>>;

/// The inputs that it gets only in training, as they are.
std::vector<features::Raw> targets_of(const Model& network);

/// A network that no table has been connected to may call its one input, or its label, what it likes: each takes the
/// only one of `columns` that is left over. Gives notes for the user.
std::vector<std::string> match_columns(Model& network, std::span<const std::string> columns);

/// Refuses `inputs` that the network lacks, and a table that lacks a column for one of the others.
void check_feeds(const Model& network, const FittedInputs& inputs, const data::Table& table);

/// Fits the `inputs`, any labels and any weight to `profile`, which has just their columns, and rewrites the graph to
/// take them. A network without a loss gets `loss`, or if that is empty, the one that suits its output and the label.
/// Gives notes for the user.
std::vector<std::string> connect(Model& network, const FittedInputs& inputs, const features::Profile& profile,
                                 const features::Settings& settings, std::string loss);

}  // namespace bivy::models
