#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/read_options.h"
#include "features/preprocessing.h"
#include "graph/graph.h"

namespace bivy::models {

/// The graph's output that training minimises: a scalar, with dropout on.
inline constexpr const char* kLoss = "loss";
/// The graph's output for use: [batch, classes] probabilities, or [batch, 1] standardised values.
inline constexpr const char* kPrediction = "prediction";

/// The columns of the table that a model was trained on.
struct Header {
  std::vector<std::string> names;
  /// The names came from the user, because the files had no header.
  bool given = false;
};

/// Everything about a model but its weights. The graph's inputs are the tensors that the preprocessing encodes.
struct Model {
  Graph graph;
  features::Preprocessing preprocessing;
  Header header;

  /// `options`, completed so that files laid out like the training files are read as those were.
  data::ReadOptions reading(data::ReadOptions options) const;
};

/// For a worker or a checkpoint, and back. `source` names the text in errors.
std::string to_string(const Model& model);
Model model_from_string(std::string_view text, std::string_view source);

struct TrainedModel {
  Model model;
  /// A value for each of the graph's parameters and buffers.
  TensorMap weights;
};

/// docs/run-folder.md gives the format.
void save_model(std::string_view folder, const Model& model, const TensorMap& weights);
/// Takes a run folder, or the model/ folder of one. A missing, damaged or newer model is an InputError.
TrainedModel load_model(std::string_view path);

}  // namespace bivy::models
