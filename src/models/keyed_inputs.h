#pragma once

#include <set>
#include <string>

#include "base/tensor_source.h"
#include "graph/graph.h"

namespace bivy::models {

/// The network with these inputs taking int64 keys in place of ids, and with a keyed table in place of each table that
/// they are looked up in. A new row is drawn with the deviation that the table's `weights` have.
/// The network may only rearrange the ids, compare them with 0, which stays the padding, and look them up.
Graph with_keyed_inputs(const Graph& network, const std::set<std::string>& inputs, const TensorSources& weights);

}  // namespace bivy::models
