#pragma once

#include <functional>
#include <map>
#include <string>

#include "graph/graph.h"

namespace bivy::models {

/// What stands for some inputs in a new graph.
using Replacements = std::map<std::string, std::function<Value(const Graph&)>>;

/// How one graph becomes a part of another.
struct Splice {
  Replacements inputs;
  Bindings dimensions;
  /// Goes before the names of the random ops' keys, so that two copies of a graph do not draw alike.
  std::string key_prefix;
};

/// Adds the nodes of `part` to `whole`, with the variables that they read. Gives its outputs there.
std::map<std::string, Value> splice(const Graph& part, const Graph& whole, const Splice& how);

/// The whole graph again, with other inputs.
Graph with_inputs(const Graph& old, const Replacements& replacements);

}  // namespace bivy::models
