// Norms, dropout, recurrence, attention and losses.
#include "nn/layers.h"

#include <cmath>

#include "base/text.h"
#include "nn/arrays.h"
#include "nn/axes.h"
#include "nn/norms.h"
#include "nn/sequences.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

Value by_channel(const Value& vector, const Value& x) {
  require(x.rank() >= 2 && vector.shape() == Shape{x.shape()[1]}, "it needs a weight and a statistic for each channel");
  return axes::along(vector, 1, x.rank());
}

Value scaled_by_channel(const Value& x, const Value& scale, const Value& bias) {
  return x * by_channel(scale, x) + by_channel(bias, x);
}

// From x, scale, bias, mean and variance: the result, and the next mean and variance.
std::vector<Value> train_batch_norm(const std::vector<Value>& in, double eps, double momentum) {
  const nn::BatchStandardized now = nn::batch_standardize(in[0], 1, eps);
  return {scaled_by_channel(now.x, in[1], in[2]), in[3] * momentum + now.mean * (1 - momentum),
          in[4] * momentum + now.variance * (1 - momentum)};
}

Results batch_norm(C c) {
  if (c.given("spatial") && !c.flag("spatial")) throw Unsupported("statistics for each position are not supported.");
  Workspace& workspace = c.workspace();
  const double eps = c.real("epsilon");
  const double momentum = c.real("momentum");
  const bool training = c.version() >= 14 ? c.flag("training_mode") : c.wants(1);
  std::vector<Value> in = c.all();
  if (workspace.purpose == Workspace::Purpose::Run && training) {
    const std::vector<Value> results = train_batch_norm(in, eps, momentum);
    return {results.begin(), results.end()};
  }
  for (size_t input = 3; input <= 4; ++input) {
    if (!workspace.folder.is_fed(in[input])) in[input] = workspace.weights.statistic(c, input);
  }
  const Value y = scaled_by_channel(in[0] - by_channel(in[3], in[0]), in[1] / sqrt(in[4] + eps), in[2]);
  if (!training) {
    ++workspace.idle_layers;
    return y;
  }
  workspace.training_forms[y.port().node] = {in, [=](const std::vector<Value>& copies) {
                                               const std::vector<Value> next = train_batch_norm(copies, eps, momentum);
                                               return after(next[0],
                                                            {assign(copies[3], next[1]), assign(copies[4], next[2])});
                                             }};
  return {y, in[3], in[4], in[3], in[4]};
}

// Before opset 12 the file does not say whether it is in training mode, and leaves that to whoever runs it.
Results dropout(C c) {
  Workspace& workspace = c.workspace();
  const bool run = workspace.purpose == Workspace::Purpose::Run;
  const bool training = c.version() >= 12 ? c.has(2) && c.number(2) != 0 : !run;
  const Value kept = broadcast(c.graph().scalar(1, c.version() >= 10 ? DType::Bool : DType::Float32), c.in().shape());
  if (!training) {
    ++workspace.idle_layers;
    return {c.in(), kept};
  }
  const double rate = c.has(1) ? c.number(1) : c.given("ratio") ? c.real("ratio") : 0.5;
  require(rate >= 0 && rate < 1, "its ratio must be at least 0 and below 1");
  if (run && rate > 0) throw Unsupported("its result is random, and Bivy's random numbers are its own.");
  const Value y = after(c.in(), {});  // a node of its own, for the training form to replace
  const std::string name = "dropout" + std::to_string(workspace.training_forms.size());
  workspace.training_forms[y.port().node] = {
      {c.in()}, [=](const std::vector<Value>& copies) { return nn::dropout(name, copies[0], rate, nn::Mode::Train); }};
  return {y, kept};
}

Results layer_norm(C c) {
  const Extents axes = axes_from(c.axis(), c.in().rank());
  const Value centre = mean(c.in(), axes, true);
  const Value centred = c.in() - centre;
  const Value inverse = 1 / sqrt(mean(square(centred), axes, true) + c.real("epsilon"));
  const Value y = centred * inverse * broadcast(c.in(1), c.in().shape());
  return {c.has(2) ? y + broadcast(c.in(2), y.shape()) : y, Item(centre, Element::Float32),
          Item(inverse, Element::Float32)};
}

Results instance_norm(C c) {
  return scaled_by_channel(nn::standardize(c.in(), axes_from(2, c.in().rank()), c.real("epsilon")), c.in(1), c.in(2));
}

// How one of ONNX's recurrent ops maps to nn::recurrent.
struct Cell {
  std::string_view kind;
  /// For each of our gates, its place among ONNX's.
  Extents gates;
  std::vector<std::string> activations;
};

Cell cell_of(C c, int64_t direction) {
  std::vector<std::string> given = c.texts("activations");
  for (std::string& name : given) {
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  }
  Cell cell = {"tanh", {0}, {"tanh"}};
  if (c.node().op == "LSTM") cell = {"lstm", {0, 2, 3, 1}, {"sigmoid", "tanh", "tanh"}};
  if (c.node().op == "GRU") cell = {"gru", {1, 0, 2}, {"sigmoid", "tanh"}};
  if (given.empty()) return cell;
  const size_t first = direction * cell.activations.size();
  require(given.size() >= first + cell.activations.size(), "it has too few activations");
  if (cell.kind == "tanh" && given[first] == "relu") return {"relu", {0}};
  if (!std::ranges::equal(std::span(given).subspan(first, cell.activations.size()), cell.activations)) {
    throw Unsupported("its activations are {}, and Bivy has {}.", quote_list(given), quote_list(cell.activations));
  }
  return cell;
}

// `x` is [batch, steps, inputs].
nn::Recurrence run_direction(C c, const Value& x, int64_t direction, bool reverse) {
  const Cell cell = cell_of(c, direction);
  const Dim width = c.in(2).shape()[2];
  const Dim all_gates = width * cell.gates.size();
  require(c.in(1).shape()[1] == all_gates && (!c.given("hidden_size") || width == c.integer("hidden_size")),
          "its weights must have hidden_size rows for each gate");
  const auto in_our_order = [&](size_t input, const Dim& start = 0) {
    const Value rows = pick(c.in(input), 0, direction);
    std::vector<Value> gates;
    for (const int64_t gate : cell.gates) gates.push_back(slice(rows, 0, start + width * gate, width));
    return concat(gates, 0);
  };
  const auto first_state = [&](size_t input) {
    return c.has(input) ? std::optional(pick(c.in(input), c.flag("layout") ? 1 : 0, direction)) : std::nullopt;
  };
  nn::RecurrentOptions options{.hidden = first_state(5),
                               .cell = first_state(6),
                               .reverse = reverse,
                               .reset_before = !c.flag("linear_before_reset")};
  Value gates = matmul(x, swap_axes(in_our_order(1), 0, 1));
  if (c.has(3)) {
    gates = gates + in_our_order(3);
    options.bias = in_our_order(3, all_gates);
  }
  if (c.has(4)) options.mask = iota(c.graph(), x.shape()[1]) < expand_dims(cast(c.in(4), DType::Int64), 1);
  nn::Recurrence result = nn::recurrent(cell.kind, gates, swap_axes(in_our_order(2), 0, 1), options);
  if (options.mask) result.outputs = where(expand_dims(*options.mask, 2), result.outputs, 0);
  return result;
}

Results recurrent(C c) {
  if (c.given("clip") || c.flag("input_forget") || c.has(7)) {
    throw Unsupported("clip, input_forget and peepholes are not supported.");
  }
  const size_t way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == 2 ? 2 : 1;
  require(c.in(0).rank() == 3 && c.in(1).rank() == 3 && c.in(2).rank() == 3 && c.in(1).shape()[0] == directions,
          "its input and weights must have three axes, and the weights one part for each direction");
  const bool batch_first = c.flag("layout");
  const Value x = batch_first ? c.in() : swap_axes(c.in(), 0, 1);
  std::vector<Value> outputs;
  std::vector<Value> hidden;
  std::vector<Value> cell;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const nn::Recurrence result = run_direction(c, x, direction, way == 1 || direction == 1);
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    cell.push_back(result.cell);
  }
  const Value y = stack(outputs, 2);
  if (batch_first) return {y, stack(hidden, 1), stack(cell, 1)};
  return {transpose(y, {1, 2, 0, 3}), stack(hidden, 0), stack(cell, 0)};
}

// ONNX 1.22 swapped the mask and the cap within the same opsets, and a file does not say which order it means.
void check_attention(C c) {
  const bool masked = c.has(3) || c.has(6) || c.flag("is_causal");
  const bool capped = c.given("softcap") && c.real("softcap") != 0;
  const int64_t stage = c.wants(3) ? c.integer("qk_matmul_output_mode") : 0;
  if ((masked && capped) || ((masked || capped) && stage == 1)) {
    throw Unsupported("ONNX's releases disagree on whether its mask or its softcap comes first.");
  }
}

constexpr Operator kLayersOperators[] = {
    {"Attention", nullptr, check_attention},
    {"BatchNormalization", batch_norm},
    {"Dropout", dropout},
    {"GRU", recurrent},
    {"GroupNormalization"},
    {"InstanceNormalization", instance_norm},
    {"LSTM", recurrent},
    {"LayerNormalization", layer_norm},
    {"MeanVarianceNormalization"},
    {"NegativeLogLikelihoodLoss"},
    {"RMSNormalization"},
    {"RNN", recurrent},
    {"RotaryEmbedding"},
    {"SoftmaxCrossEntropyLoss"},
};

}  // namespace

std::span<const Operator> layer_operators() { return kLayersOperators; }

}  // namespace bivy::onnx
