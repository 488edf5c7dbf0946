#include "nn/layers.h"

#include <numbers>

#include "graph/gradient.h"
#include "nn/losses.h"
#include "nn/numbers.h"
#include "support/expect.h"

namespace bivy::testing {
namespace {

using namespace nn;
using std::numbers::ln2;

reference::Array slope_of(const Value& y, const Value& x) { return value_of(gradients(ops::sum(y), {x})[0].dense()); }

TEST(Activations, MatchTheirFormulasAndSurviveLargeInputs) {
  const Graph graph;
  const Value x = constant(graph, {4}, {-1000, 0, 1, 1000});
  const double logistic = 1 / (1 + std::exp(-1));
  EXPECT_TRUE(holds(value_of(gelu(x)), {0, 0, 0.8413447, 1000}));
  EXPECT_TRUE(holds(value_of(silu(x)), {0, 0, logistic, 1000}));
  EXPECT_TRUE(holds(value_of(softplus(x)), {0, ln2, std::log1p(std::numbers::e), 1000}));
  EXPECT_TRUE(holds(slope_of(softplus(x), x), {0, 0.5, logistic, 1}));
  const Value logits = constant(graph, {2, 2}, {1000, 1001, -1000, -1000});
  EXPECT_TRUE(holds(value_of(softmax(logits)), {1 - logistic, logistic, 0.5, 0.5}));
  EXPECT_TRUE(holds(value_of(log_softmax(logits, 0)), {0, 0, -2000, -2001}));
}

TEST(Layers, LinearAndEmbeddingUseTheirNamedVariables) {
  const Graph graph;
  const Value rows = embedding("table", graph.constant(Tensor::of<int32_t>({2, 1}, {2, 0})), 3, 2);
  const Value y = linear("out", rows, 1);
  reference::Interpreter interpreter(graph, 0);
  interpreter.variables.at("table.weight").values = {1, 2, 3, 4, 5, 6};
  interpreter.variables.at("out.weight").values = {10, 1};
  interpreter.variables.at("out.bias").values = {0.5};
  EXPECT_TRUE(holds(interpreter.run({y})[0], {56.5, 12.5}));
  EXPECT_TRUE(graph.variables().at("out.weight").initializer == Initializer(init::Uniform{1 / std::sqrt(2)}));
  EXPECT_TRUE(throws<InputError>([&] { linear("wide", graph.input("x", {kBatch}), 1); }, {"\"wide\"", "[batch]"}));
}

TEST(Layers, NormsStandardiseAndBatchNormTracksUnbiasedStatistics) {
  const Graph graph;
  const Value x = constant(graph, {2, 2}, {1, 3, 5, 3});
  const double root2 = std::numbers::sqrt2;
  EXPECT_TRUE(holds(value_of(layer_norm("layer", x, 1)), {-1 / root2, 1 / root2, 1 / root2, -1 / root2}));
  const Value training = batch_norm("norm", x, Mode::Train, 0.5, 12);
  const Value in_use = batch_norm("norm", x, Mode::Evaluate, 0.5, 0);
  reference::Interpreter interpreter(graph, 0);
  EXPECT_TRUE(holds(interpreter.run({training})[0], {-0.5, 0, 0.5, 0}));
  EXPECT_TRUE(
      holds(interpreter.run({in_use})[0], {-0.5 / std::sqrt(4.5), 1.5 * root2, 3.5 / std::sqrt(4.5), 1.5 * root2}));
  EXPECT_TRUE(holds(interpreter.variables.at("norm.running_mean"), {1.5, 1.5}));
  EXPECT_TRUE(holds(interpreter.variables.at("norm.running_var"), {4.5, 0.5}));
}

TEST(Layers, DropoutDrawsAnIndependentMaskForEachLayerAndStep) {
  const Graph graph;
  const Value ones = ops::broadcast(graph.scalar(1), {100, 50});
  const Value a = dropout("a", ones, 0.2, Mode::Train);
  const Value b = dropout("b", ones, 0.2, Mode::Train);
  const Value next_step = ops::assign(step_count(graph), step_count(graph) + 1);
  reference::Interpreter interpreter(graph, 0);
  const std::vector<reference::Array> first =
      interpreter.run({a, ops::mean(a), ops::mean(a * b), ops::max(a, {0, 1})}, {}, {next_step});
  EXPECT_TRUE(holds(first[1], {1}, 0.015));
  EXPECT_TRUE(holds(first[2], {1}, 0.02));
  EXPECT_TRUE(holds(first[3], {1.25}));
  EXPECT_TRUE(holds(interpreter.run({ops::mean(a * graph.constant(first[0].rounded()))})[0], {1}, 0.02));
  EXPECT_EQ(dropout("a", ones, 0.2, Mode::Evaluate).port(), ones.port());
  EXPECT_TRUE(throws<InputError>([&] { dropout("c", ones, 1, Mode::Train); }, {"\"c\"", "below 1"}));
}

TEST(Losses, MatchTheirFormulas) {
  const Graph graph;
  const Value x = constant(graph, {3}, {0, 0.5, -1000});
  const Value y = constant(graph, {3}, {1, 0, 1});
  EXPECT_TRUE(holds(value_of(squared_error(x, y)), {1, 0.25, 1001 * 1001}));
  EXPECT_TRUE(holds(value_of(absolute_error(x, y)), {1, 0.5, 1001}));
  EXPECT_TRUE(holds(value_of(huber(x, y, 2)), {0.5, 0.125, 2000}));
  EXPECT_TRUE(holds(slope_of(huber(x, y, 2), x), {-1, 0.5, -2}));
  EXPECT_TRUE(holds(value_of(binary_cross_entropy(x, y)), {ln2, std::log1p(std::exp(0.5)), 1000}));
  EXPECT_TRUE(holds(value_of(weighted_mean(y, constant(graph, {3}, {1, 5, 2}))), {3. / 8}));
  EXPECT_TRUE(holds(slope_of(weighted_mean(x, ops::zeros_like(x)), x), {0, 0, 0}));

  const Value logits = constant(graph, {2, 2}, {7, 7, 1000, 0});
  const Value losses = cross_entropy(logits, graph.constant(Tensor::of<int64_t>({2}, {0, 1})));
  EXPECT_TRUE(holds(value_of(losses), {ln2, 1000}));
  EXPECT_TRUE(holds(slope_of(losses, logits), {-0.5, 0.5, 1, -1}));
}

TEST(Losses, RefuseToBroadcastRowsAgainstEachOther) {
  const Graph graph;
  const Value column = graph.input("column", {kBatch, 1});
  const Value flat = graph.input("flat", {kBatch});
  for (const auto loss : {squared_error, absolute_error, binary_cross_entropy, weighted_mean}) {
    EXPECT_TRUE(throws<InputError>([&] { loss(column, flat); }, {"[batch, 1] and [batch]"}));
  }
  EXPECT_TRUE(throws<InputError>([&] { cross_entropy(column, ops::cast(column, DType::Int32)); }, {"cross_entropy"}));
}

}  // namespace
}  // namespace bivy::testing
