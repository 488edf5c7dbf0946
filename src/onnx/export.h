#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "features/preprocessing.h"
#include "graph/graph.h"

namespace bivy::onnx {

struct Exported {
  /// Each as `name: type[shape]`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The file beside the model that holds its weights, if they need one.
  std::optional<std::string> weights_file;
};

/// A protobuf message holds less than 2 GiB, and the graph needs some of that.
inline constexpr int64_t kMostInlineBytes = int64_t{7} << 28U;

/// Writes a model that goes from a table's columns to its predictions: see docs/onnx-export.md. `graph` follows
/// graph/model_names.h. What ONNX cannot express is an InputError.
Exported export_model(const Graph& graph, const TensorMap& weights, const features::Preprocessing& preprocessing,
                      std::string_view path, int64_t most_inline_bytes = kMostInlineBytes);

}  // namespace bivy::onnx
