#pragma once

#include "graph/ops.h"

// Normalisation without its weight and bias, which the caller applies.
namespace bivy::nn {

/// To mean 0 and variance 1 over `axes`.
Value standardize(const Value& x, const Extents& axes, double eps);
/// To a mean square of 1 over `axes`.
Value rms_normalize(const Value& x, const Extents& axes, double eps);
/// Of [batch, channels, ...], over each group of channels and all of space.
Value group_standardize(const Value& x, int64_t groups, double eps);

/// Batch norm's training pass. The statistics have one element for each channel, and carry no gradient.
struct BatchStandardized {
  Value x;
  Value mean;
  /// Divided by the count, and by one less.
  Value variance;
  Value sample_variance;
};
/// Over every axis but `channel_axis`, and so over the global batch, unless the job asks for each worker's own.
BatchStandardized batch_standardize(const Value& x, int64_t channel_axis, double eps);

}  // namespace bivy::nn
