#pragma once

#include "graph/ops.h"

// Each loss gives one value for each target. Reduce them with ops::mean or weighted_mean.
namespace bivy::nn {

Value squared_error(const Value& predictions, const Value& targets);
Value absolute_error(const Value& predictions, const Value& targets);
/// Squared up to `delta`, and linear beyond.
Value huber(const Value& predictions, const Value& targets, double delta = 1);
/// Targets are probabilities.
Value binary_cross_entropy(const Value& logits, const Value& targets);
/// Classes lie along the logits' last axis, and targets are their numbers.
Value cross_entropy(const Value& logits, const Value& targets);

/// sum(weights * losses) / sum(weights), over the global batch. It is 0 when all the weights are.
Value weighted_mean(const Value& losses, const Value& weights);

}  // namespace bivy::nn
