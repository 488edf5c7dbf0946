#pragma once

#include <optional>
#include <string>

#include "base/tensor.h"
#include "graph/graph.h"
#include "train/run/observer.h"

namespace bivy::train {

/// Such as `"weight" holds NaN or infinity`, if any of them does.
std::optional<std::string> find_not_finite(const TensorMap& tensors);

/// Leaves out the buffers that the model never assigns. They cannot diverge, and a mask may well hold infinities.
TensorMap without_constants(TensorMap state, const Graph& model);

/// The error that ends such a run. `saved_step` is that of its last checkpoint, or 0.
Divergence divergence(std::string_view symptom, int64_t step, int64_t saved_step);

}  // namespace bivy::train
