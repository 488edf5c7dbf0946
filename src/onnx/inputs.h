#pragma once

#include "onnx/call.h"
#include "onnx/import.h"

namespace bivy::onnx {

/// The element type of a graph's input. Refuses one that Bivy cannot feed.
DType input_type(const Declaration& input);

/// Adds the file's inputs. An open first axis becomes the batch, and `row_shapes` settles the other open lengths.
std::vector<Item> add_inputs(const Graph& graph, const std::vector<Declaration>& inputs, const RowShapes& row_shapes);

}  // namespace bivy::onnx
