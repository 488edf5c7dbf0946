#include "nn/sequences.h"

#include <fmt/format.h>

#include <limits>

#include "base/text.h"
#include "nn/arrays.h"
#include "nn/axes.h"
#include "nn/layers.h"

namespace bivy::nn {
namespace {

using namespace ops;

constexpr double kNever = -std::numeric_limits<double>::infinity();
// Each step adds its own nodes to the graph.
constexpr int64_t kMostSteps = 4096;

// A row in which every score is minus infinity gives zeros, and not NaN.
Value softmax_or_zeros(const Value& scores) {
  const Value largest = stop_gradient(max(scores, {-1}, true));
  const Value empty = equal(largest, kNever);
  const Value powers = exp(scores - where(empty, 0, largest));
  return powers * (1 / where(empty, 1, sum(powers, {-1}, true)));
}

struct State {
  Value hidden;
  Value cell;
};

class Cell {
 public:
  Cell(std::string_view kind, const Value& weight, const RecurrentOptions& options)
      : kind_(kind), weight_(weight), options_(options), width_(axes::fixed_length("recurrent", weight, 0)) {
    if (kind != "lstm" && kind != "gru" && kind != "tanh" && kind != "relu") {
      throw InputError("recurrent: the cell must be lstm, gru, tanh or relu, but is {}.", quote(kind));
    }
    if (kind == "gru" && options.reset_before) parts_ = {gate(weight, 0, 2), gate(weight, 2)};
  }

  int64_t width() const { return width_; }
  Dim gates_width() const {
    if (kind_ == "lstm") return Dim(width_) * 4;
    return Dim(width_) * (kind_ == "gru" ? 3 : 1);
  }

  State step(const Value& input, const State& state) const {
    if (kind_ == "gru") return gru(input, state.hidden);
    const Value sums = input + fed_back(state.hidden);
    if (kind_ == "lstm") {
      const Value cell = sigmoid(gate(sums, 1)) * state.cell + sigmoid(gate(sums, 0)) * tanh(gate(sums, 2));
      return {sigmoid(gate(sums, 3)) * tanh(cell), cell};
    }
    const Value hidden = kind_ == "tanh" ? tanh(sums) : relu(sums);
    return {hidden, hidden};
  }

 private:
  Value gate(const Value& all, int64_t first, int64_t count = 1) const {
    return slice(all, -1, Dim(width_) * first, Dim(width_) * count);
  }

  Value fed_back(const Value& hidden) const {
    const Value product = matmul(hidden, weight_);
    return options_.bias ? product + *options_.bias : product;
  }

  State gru(const Value& given, const Value& hidden) const {
    const bool before = options_.reset_before;
    const Value input = before && options_.bias ? given + *options_.bias : given;
    const Value back = before ? matmul(hidden, parts_[0]) : fed_back(hidden);
    const Value reset = sigmoid(gate(input, 0) + gate(back, 0));
    const Value update = sigmoid(gate(input, 1) + gate(back, 1));
    const Value fresh = tanh(gate(input, 2) + (before ? matmul(reset * hidden, parts_[1]) : reset * gate(back, 2)));
    const Value next = fresh + update * (hidden - fresh);
    return {next, next};
  }

  std::string_view kind_;
  Value weight_;
  const RecurrentOptions& options_;
  int64_t width_;
  // The weight of a GRU that resets first: for its two gates, and for the new state.
  std::vector<Value> parts_;
};

void require_type(std::string_view what, const std::optional<Value>& given, const Type& type) {
  if (!given || given->type() == type) return;
  axes::require(false, "recurrent", fmt::format("{} must be {}", what, to_string(type)), {*given});
}

}  // namespace

Value attention(const Value& queries, const Value& keys, const Value& values, const AttentionOptions& options) {
  axes::require(queries.rank() >= 2 && keys.rank() >= 2 && values.rank() >= 2 &&
                    queries.shape().back() == keys.shape().back() &&
                    keys.shape()[keys.rank() - 2] == values.shape()[values.rank() - 2],
                "attention", "queries and keys need the same width, and keys and values the same positions",
                {queries, keys, values});
  const Graph& graph = queries.graph();
  const Value scale = options.scale ? graph.scalar(*options.scale) : 1 / sqrt(extent(graph, keys.shape().back()));
  Value scores = matmul(queries, swap_axes(keys, -1, -2)) * scale;
  if (options.mask) {
    const Value& mask = *options.mask;
    axes::require(!is_integer(mask.dtype()) && axes::joint_shape("attention", {scores, mask}) == scores.shape(),
                  "attention", "the mask must be bool or float32, and broadcast to the scores", {mask, scores});
    scores = mask.dtype() == DType::Bool ? where(mask, scores, kNever) : scores + mask;
  }
  if (options.causal) {
    scores = where(lower_triangle(graph, scores.shape()[scores.rank() - 2], scores.shape().back()), scores, kNever);
  }
  return matmul(dropout(options.name, softmax_or_zeros(scores), options.dropout, Mode::Train), values);
}

Recurrence recurrent(std::string_view cell, const Value& gates, const Value& weight, const RecurrentOptions& options) {
  const Cell rule(cell, weight, options);
  const int64_t steps = axes::fixed_length("recurrent", gates, 1);
  axes::require(steps <= kMostSteps, "recurrent", fmt::format("it unrolls at most {} steps", kMostSteps), {gates});
  const Dim& batch = gates.shape()[0];
  const Type state_type{DType::Float32, {batch, rule.width()}};
  require_type("the weight", weight, {DType::Float32, {rule.width(), rule.gates_width()}});
  require_type("the gates", gates, {DType::Float32, {batch, steps, rule.gates_width()}});
  require_type("the bias", options.bias, {DType::Float32, {rule.gates_width()}});
  require_type("the first hidden state", options.hidden, state_type);
  require_type("the first cell state", options.cell, state_type);
  require_type("the mask", options.mask, {DType::Bool, {batch, steps}});

  const Value zero = zeros(gates.graph(), state_type);
  const Value first = options.hidden.value_or(zero);
  State state{first, cell == "lstm" ? options.cell.value_or(zero) : first};
  std::vector<Value> outputs(steps, zero);
  for (int64_t taken = 0; taken < steps; ++taken) {
    const int64_t step = options.reverse ? steps - 1 - taken : taken;
    State next = rule.step(axes::without(slice(gates, 1, step, 1), {1}), state);
    if (options.mask) {
      const Value live = slice(*options.mask, 1, step, 1);
      next = {where(live, next.hidden, state.hidden), where(live, next.cell, state.cell)};
    }
    state = next;
    outputs[step] = state.hidden;
  }
  return {steps == 0 ? slice(gates, 2, 0, rule.width()) : stack(outputs, 1), state.hidden, state.cell};
}

}  // namespace bivy::nn
