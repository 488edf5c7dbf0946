#pragma once

#include "graph/ops.h"

// At a corner, each has PyTorch's slope.
namespace bivy::nn {

Value gelu(const Value& x);
Value gelu_tanh(const Value& x);
Value silu(const Value& x);
Value mish(const Value& x);
Value softplus(const Value& x);
Value softsign(const Value& x);
Value log_sigmoid(const Value& x);
/// `slope` is a number, or for PReLU a value.
Value leaky_relu(const Value& x, const Operand& slope = 0.01);
Value elu(const Value& x, double alpha = 1);
Value selu(const Value& x);
Value hard_tanh(const Value& x, double low = -1, double high = 1);
/// slope * x + offset, held between 0 and 1.
Value hard_sigmoid(const Value& x, double slope = 1.0 / 6, double offset = 0.5);
Value hard_swish(const Value& x);
Value log_softmax(const Value& x, int64_t axis = -1);
Value softmax(const Value& x, int64_t axis = -1);

}  // namespace bivy::nn
