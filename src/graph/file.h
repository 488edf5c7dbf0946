#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

// The graph file. docs/graph.md describes it.
namespace bivy {

/// With `first_values`, the tensors that variables start from are put there, and the file says zeros in their place.
std::string write_graph(const Graph& graph, TensorMap* first_values = nullptr);

/// Checks every node as it is read. `source` names the file in errors.
Graph read_graph(std::string_view text, std::string_view source);

}  // namespace bivy
