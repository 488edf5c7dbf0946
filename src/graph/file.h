#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

// The graph file. docs/graph.md describes it.
namespace bivy {

std::string write_graph(const Graph& graph);

/// Checks every node as it is read. `source` names the file in errors.
Graph read_graph(std::string_view text, std::string_view source);

}  // namespace bivy
