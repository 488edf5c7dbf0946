#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/ops.h"

namespace bivy::nn {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. Bool says which keys to attend to, and float32 is added to the scores.
  std::optional<Value> mask;
  bool causal = false;
  /// By default, one over the root of the width.
  std::optional<double> scale;
  double dropout = 0;
  /// The name of the dropout layer.
  std::string name = "attention";
};

/// Over [..., positions, width]. A query that may attend to nothing gives zeros.
Value attention(const Value& queries, const Value& keys, const Value& values, const AttentionOptions& options = {});

struct RecurrentOptions {
  /// [gates * width], added to the recurrent product. It matters apart from the input's bias only in a GRU.
  std::optional<Value> bias;
  /// [batch, width]. Zeros by default.
  std::optional<Value> hidden;
  std::optional<Value> cell;
  /// Bool [batch, steps]. A step that is false leaves the state as it was.
  std::optional<Value> mask;
  /// From the last step to the first. The outputs stay in the input's order.
  bool reverse = false;
  /// A GRU resets the state before the recurrent product, as ONNX does by default, and not after.
  bool reset_before = false;
};

struct Recurrence {
  /// [batch, steps, width].
  Value outputs;
  Value hidden;
  /// An LSTM's. For other cells it is `hidden`.
  Value cell;
};

/// One layer in one direction, unrolled. `cell` is "lstm", "gru", "tanh" or "relu". `gates` is the input after its own
/// weight and bias, [batch, steps, gates * width], and `weight` is [width, gates * width]. Gates are in PyTorch's
/// order: input, forget, cell, output; or reset, update, new.
Recurrence recurrent(std::string_view cell, const Value& gates, const Value& weight,
                     const RecurrentOptions& options = {});

}  // namespace bivy::nn
