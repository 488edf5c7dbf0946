#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.h"

// Users' own networks: graphs that follow graph/model_names.h.
namespace bivy::models {

/// Of an input whose rows differ in length, along its second axis.
struct Padding {
  double value = 0;
  int64_t longest = 0;
};
/// By the inputs' names.
using Paddings = std::map<std::string, Padding>;

/// The model that feeds each input from the column of its name. A variable that `weights` lacks starts as it says.
/// A graph that cannot be a model is an InputError. `classes` are the names that its source has for its classes. They
/// are kept if it has a score for each, and they differ.
TrainedModel network(const Graph& graph, TensorMap weights, std::vector<std::string> classes,
                     const Paddings& paddings = {});

/// Gives a network without a loss a kLabel input, kLoss and kValidationLoss, and kProbabilities if it classifies rows.
/// `name` is "cross_entropy", "binary_cross_entropy", "mse", "mae" or "huber".
void attach_loss(Graph& graph, std::string_view name);

struct GraphInput {
  std::string name;
  Type type;
};
/// In the order in which they were made.
std::vector<GraphInput> inputs_of(const Graph& graph);

/// The number of rows that the graph must be given at once, if it takes only one.
std::optional<int64_t> fixed_batch(const Graph& graph);

/// How to read an input from the column of its name. One of several targets, "label/NAME", takes the column NAME.
features::Raw raw_feed(const GraphInput& input, const Paddings& paddings = {});

}  // namespace bivy::models
