#pragma once

#include <span>

#include "base/tensor.h"
#include "graph/graph.h"

namespace bivy::params {

/// Values, or gradients, of some variables. One that has `ids` is a table, and has only those rows: distinct, rising
/// and int64.
struct Slices {
  TensorMap ids;
  TensorMap values;
  /// With the gradients of a keyed table: how often each id was looked up, as int32.
  TensorMap sightings;
};

struct ScaledSlices {
  const Slices* slices;
  double scale = 1;
};

/// The sum of the parts' gradients, in tensors of its own. The model's buffers take the first part's values.
Slices sum_of(const Graph& model, std::span<const ScaledSlices> parts);

void add_scaled(std::span<const float> from, double scale, float* to);

}  // namespace bivy::params
