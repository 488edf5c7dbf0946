#pragma once

#include "data/table/table_writer.h"
#include "models/model.h"

// What a prediction holds, in a file or in an answer to a request.
namespace bivy::models {

/// The outputs that have a value for each row: of one shape, or as long as one of the row's inputs.
std::vector<std::string> outputs_by_row(const Graph& graph);

/// Of those: `prediction`, a classifier's `probability_<class>`s, any `quantile_<level>`s, and a network's other
/// results. With several labels, each one's name follows the first word. An explainer has `base` and a
/// `contribution_<column>` for each feature, and a model that embeds has `embedding`.
std::vector<data::NewColumn> columns_of(const TensorMap& results, const features::Preprocessing& preprocessing);

}  // namespace bivy::models
