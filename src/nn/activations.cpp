#include "nn/activations.h"

#include <cmath>
#include <numbers>

namespace bivy::nn {

using namespace ops;

Value gelu(const Value& x) { return x * (erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5); }

Value gelu_tanh(const Value& x) {
  return x * 0.5 * (tanh(x * (square(x) * 0.044715 + 1) * std::sqrt(2 / std::numbers::pi)) + 1);
}

Value silu(const Value& x) { return x * sigmoid(x); }

Value mish(const Value& x) { return x * tanh(softplus(x)); }

// log(1 + e^x) = max(x, 0) + log(1 + e^-|x|). At 0 the slope is that of the left branch, 1/2.
Value softplus(const Value& x) { return relu(x) + log1p(exp(where(x > 0, -x, x))); }

Value softsign(const Value& x) { return x / (abs(x) + 1); }

Value log_sigmoid(const Value& x) { return -softplus(-x); }

Value leaky_relu(const Value& x, const Operand& slope) { return where(x > 0, x, x * slope); }

// The inner choice keeps exp from overflowing, which would make the gradient NaN.
Value elu(const Value& x, double alpha) { return where(x > 0, x, (exp(where(x > 0, 0, x)) - 1) * alpha); }

Value selu(const Value& x) { return elu(x, 1.6732632423543772) * 1.0507009873554805; }

Value hard_tanh(const Value& x, double low, double high) {
  if (low > high) throw InputError("hard_tanh: the low bound, {}, is above the high one, {}.", low, high);
  return where(x <= low, low, where(x >= high, high, x));
}

Value hard_sigmoid(const Value& x, double slope, double offset) { return hard_tanh(x * slope + offset, 0, 1); }

Value hard_swish(const Value& x) { return x * hard_sigmoid(x); }

Value log_softmax(const Value& x, int64_t axis) {
  const Value shifted = x - stop_gradient(max(x, {axis}, true));
  return shifted - log(sum(exp(shifted), {axis}, true));
}

Value softmax(const Value& x, int64_t axis) {
  const Value powers = exp(x - stop_gradient(max(x, {axis}, true)));
  return powers * (1 / sum(powers, {axis}, true));
}

}  // namespace bivy::nn
