#include "nn/losses.h"

#include "nn/layers.h"

namespace bivy::nn {
namespace {

using namespace ops;

// Broadcasting [batch, 1] against [batch] would compare every row with every other, and train on nonsense.
void require_pairs(std::string_view loss, const Shape& values, const Shape& partners) {
  if (values != partners) {
    throw InputError("{}: it pairs elements, but got the shapes {} and {}. Reshape one to the other.", loss,
                     to_string(values), to_string(partners));
  }
}

Value error(std::string_view loss, const Value& predictions, const Value& targets) {
  require_pairs(loss, predictions.shape(), targets.shape());
  return predictions - targets;
}

}  // namespace

Value squared_error(const Value& predictions, const Value& targets) {
  return square(error("squared_error", predictions, targets));
}

Value absolute_error(const Value& predictions, const Value& targets) {
  return abs(error("absolute_error", predictions, targets));
}

Value huber(const Value& predictions, const Value& targets, double delta) {
  const Value distance = abs(error("huber", predictions, targets));
  return where(distance < delta, square(distance) * 0.5, (distance - (0.5 * delta)) * delta);
}

Value binary_cross_entropy(const Value& logits, const Value& targets) {
  require_pairs("binary_cross_entropy", logits.shape(), targets.shape());
  return softplus(logits) - logits * targets;
}

// Not by way of log_softmax, which would make every class's log only to take one.
Value cross_entropy(const Value& logits, const Value& targets) {
  const Value largest = stop_gradient(max(logits, {-1}, true));
  require_pairs("cross_entropy", {logits.shape().begin(), logits.shape().end() - 1}, targets.shape());
  const Value below_largest = reshape(largest, targets.shape()) - take(logits, targets, -1, targets.rank());
  return below_largest + log(sum(exp(logits - largest), {-1}));
}

Value weighted_mean(const Value& losses, const Value& weights) {
  require_pairs("weighted_mean", losses.shape(), weights.shape());
  const Value total = sum(weights);
  return sum(losses * weights) / where(equal(total, 0), 1, total);
}

}  // namespace bivy::nn
