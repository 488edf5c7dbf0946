#pragma once

#include "graph/graph.h"

namespace bivy::nn {

/// The loss as it would be if the batch had each row as many times as its weight says, which need not be whole. Batch
/// norm still counts every row once. `weights` are float32 [batch]. A loss that mixes rows is an InputError.
Value with_row_weights(const Value& loss, const Value& weights);

}  // namespace bivy::nn
