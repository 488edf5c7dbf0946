#pragma once

#include <string_view>
#include <vector>

#include "graph/ops.h"

// Ops on sequences, images and volumes, laid out as in PyTorch and ONNX: [batch, channels, space...], with one to three
// axes of space. They run channels-last, and the compiler cancels the transposes between them.
namespace bivy::nn {

/// The weight is [outputs, channels / groups, kernel...].
Value conv(const Value& x, const Value& weight, const ops::Window& window, int64_t groups = 1);
/// The weight is [channels, outputs / groups, kernel...]. The window's padding is cut from the result, and a negative
/// amount lengthens it.
Value conv_transpose(const Value& x, const Value& weight, const ops::Window& window, int64_t groups = 1);

/// With `ceil_mode`, a last window that sticks out counts if it starts before the trailing padding.
Value max_pool(const Value& x, const Extents& kernel, const ops::Window& window, bool ceil_mode = false);
Value average_pool(const Value& x, const Extents& kernel, const ops::Window& window, bool ceil_mode = false,
                   bool count_padding = true);
Value adaptive_max_pool(const Value& x, const Extents& lengths);
Value adaptive_average_pool(const Value& x, const Extents& lengths);

/// Reads one axis at `positions`, which count elements and need not be whole. Beyond the ends it reads the ends.
/// `method` is "nearest", which rounds down, "linear" or "cubic".
Value resample(const Value& x, int64_t axis, const std::vector<double>& positions, std::string_view method,
               double cubic_a = -0.75);

}  // namespace bivy::nn
