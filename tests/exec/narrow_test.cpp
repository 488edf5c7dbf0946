// Activations that are kept as bfloat16.
#include "cpu/onednn.h"
#include "exec/in_bfloat16.h"
#include "exec/instruction_sets.h"
#include "exec/random_graph.h"
#include "graph/control.h"
#include "graph/gradient.h"
#include "nn/activations.h"
#include "nn/layers.h"
#include "nn/optimizer.h"
#include "nn/spatial.h"

namespace bivy::testing {
namespace {

class NarrowActivations : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN chooses what to round";
  }
};

int64_t narrow_operands(const Plan& plan) {
  int64_t count = 0;
  for (const Step& step : plan.steps) {
    const auto* band = std::get_if<Band>(&step.work);
    count += band != nullptr ? narrow_operands(*band->part) : std::ranges::count_if(step.inputs, &View::narrow);
  }
  return count;
}

void expect_same_bits(const Trial& trial, const Optimizations& optimizations, int threads) {
  Setting setting{.threads = threads, .optimizations = optimizations, .make_backend = in_bfloat16};
  const Outcome narrow = trial.on_cpu(setting)[0];
  setting.optimizations.narrow = false;
  const Outcome wide = trial.on_cpu(setting)[0];
  for (size_t i = 0; i < wide.size(); ++i) EXPECT_TRUE(narrow[i].value == wide[i].value) << wide[i].name;
}

constexpr Optimizations kAtAnySize{.least_narrow_bytes = 0};

// A product that rounds nothing, and whose results need more digits than bfloat16 has.
Value exact_product(Trial& trial, int64_t columns) {
  const Value y = ops::matmul(trial.input({kBatch, 6}), trial.input({6, columns}));
  round_feeds(trial);
  return y;
}

::testing::AssertionResult follows_floats(const Trial& trial, Setting setting, double slack) {
  setting.make_backend = in_bfloat16;
  return trial.gives(trial.on_reference(), setting, slack);
}

void expect_same_variables(const std::vector<Outcome>& workers) {
  for (const Outcome& outcome : workers) {
    for (size_t i = 0; i < outcome.size(); ++i) {
      EXPECT_TRUE(outcome[i].name.empty() || outcome[i].value == workers[0][i].value) << outcome[i].name;
    }
  }
}

// Rows, depth and columns: around the lengths of strips, vectors and panels, and past those of blocks.
TEST_F(NarrowActivations, ChangeNoBitOfAProductInAnyLayout) {
  const std::vector<Extents> sizes = {{2, 2, 2},    {34, 2, 70},   {30, 50, 82},  {8, 810, 10},
                                      {1032, 4, 6}, {2, 398, 210}, {6, 1024, 128}};
  for (const Extents& size : sizes) {
    SCOPED_TRACE(to_string(size));
    Trial trial(size[0], 0);
    const auto made = [&](const Shape& shape) { return ops::sin(trial.input(shape)); };
    for (const Value& a : {made({kBatch, size[1]}), ops::swap_axes(made({size[1], kBatch}), 0, 1)}) {
      for (const Value& b : {made({size[1], size[2]}), ops::swap_axes(made({size[2], size[1]}), 0, 1)}) {
        trial.fetches.push_back(ops::matmul(a, b));
      }
    }
    EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, {.band = false})), 8);
    for_each_instruction_set([&] { expect_same_bits(trial, {.band = false}, 3); });
  }
}

TEST_F(NarrowActivations, ChangeNoBitOfStacksInABand) {
  Trial trial(4, 0);
  const Value heads = ops::transpose(ops::sin(trial.input({kBatch, 10, 3, 12})), {0, 2, 1, 3});
  trial.fetches = {ops::matmul(ops::tanh(ops::matmul(heads, ops::swap_axes(heads, -1, -2))), heads)};
  EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, {.least_band_bytes = 0})), 4);
  expect_same_bits(trial, {.least_band_bytes = 0}, 2);
}

TEST_F(NarrowActivations, AreNotForWhatIsReadInFullOrLiesOddly) {
  Trial trial(4, 0);
  const Value weight = trial.input({6, 8});
  const Value fetched = ops::sin(trial.input({kBatch, 6}));
  const Value added = ops::sin(trial.input({kBatch, 6}));
  const Value odd = ops::sin(trial.input({kBatch, 5}));
  const Value compared = ops::sin(trial.input({kBatch, 6}));
  trial.fetches = {fetched, ops::matmul(fetched, weight), added + ops::matmul(added, trial.input({6, 6})),
                   ops::where(compared > 0.5, ops::matmul(compared, trial.input({6, 6})), 0),
                   ops::matmul(odd, trial.input({5, 8}))};
  EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, {})), 0);
}

TEST_F(NarrowActivations, SaveMemoryInTraining) {
  Trial trial(256, 1);
  trial.steps = 2;
  Value x = trial.input({kBatch, 16});
  for (int layer = 0; layer < 6; ++layer) {
    const auto scope = trial.graph.scope(fmt::format("layer{}", layer));
    x = x + nn::linear("down", ops::relu(nn::linear("up", x, 64)), 16);
  }
  trial.fetches = {ops::mean(x * x)};
  trial.targets = {optim::Optimizer{.method = optim::Sgd{}, .rate = 0.01}.minimize(trial.fetches[0])};
  EXPECT_LT(plan_in_bfloat16(trial, {}).arena_bytes, plan_in_bfloat16(trial, {.narrow = false}).arena_bytes * 4 / 5);
  // On one thread, since a loop that has more to do may be shared among more, and then sums in another order.
  expect_same_bits(trial, {.band = false}, 1);
  expect_same_bits(trial, {.band = false, .most_arena_bytes = 0}, 1);
}

TEST_F(NarrowActivations, SaveAThirdOfWhatAResidualNetworkKeeps) {
  Trial trial(4, 1);
  trial.steps = 2;
  const auto layer = [&](const Value& x, int number) {
    const auto scope = trial.graph.scope(fmt::format("layer{}", number));
    const Value change = trial.graph.variable({.name = fmt::format("change{}", number), .shape = {4, 4, 3, 3}});
    const Value weight = trial.input({4, 4, 3, 3}, DType::Float32, -0.1, 0.1) + change;
    return nn::batch_norm("norm", ops::convolution(x, weight, {.before = {1, 1}, .after = {1, 1}}), nn::Mode::Train);
  };
  Value x = trial.input({kBatch, 16, 16, 4});
  for (int block = 0; block < 4; ++block) x = ops::relu(x + layer(ops::relu(layer(x, 2 * block)), (2 * block) + 1));
  trial.fetches = {ops::mean(x * x) / 8};
  trial.targets = {optim::Optimizer{.method = optim::Sgd{}, .rate = 0.01}.minimize(trial.fetches[0])};
  EXPECT_LT(plan_in_bfloat16(trial, kAtAnySize).arena_bytes,
            plan_in_bfloat16(trial, {.narrow = false}).arena_bytes * 2 / 3);
  const Outcome expected = trial.on_reference();
  for (Setting setting : std::vector<Setting>{{.threads = 2, .optimizations = {.least_band_bytes = 0}},
                                              {.optimizations = {.most_arena_bytes = 0}},
                                              {.workers = 2}}) {
    setting.optimizations.least_narrow_bytes = 0;
    setting.make_backend = in_bfloat16;
    EXPECT_TRUE(trial.gives(expected, setting, 5e-3));
  }
}

TEST_F(NarrowActivations, IncludeWhatOnlyLoopsRead) {
  Trial trial(64, 0);
  const Value scaled = ops::relu(exact_product(trial, 8)) / 7;
  trial.fetches = {ops::sum(ops::swap_axes(scaled, 0, 1) * trial.input({8, kBatch}))};
  EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, kAtAnySize)), 2);
  EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, {})), 0) << "it is small";
  EXPECT_FALSE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-4));
  EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 0.1));
}

// The mean is taken in the loop that makes and stores the value, and taken away in the next.
TEST_F(NarrowActivations, AreTheSameForAllTheirReaders) {
  Trial trial(8, 0);
  const Value x = exact_product(trial, 16) * trial.input({kBatch, 16});
  trial.fetches = {ops::sum(x - ops::mean(x, {1}, true), {1})};
  EXPECT_EQ(narrow_operands(plan_in_bfloat16(trial, kAtAnySize)), 2);
  EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-5));
}

TEST_F(NarrowActivations, LeaveResultsAndWeightsTheirDigits) {
  Trial trial(8, 0);
  const Value weight = trial.graph.variable({.name = "weight", .shape = {8, 8}});
  trial.targets = {ops::assign(weight, weight + ops::matmul(trial.input({8, 4}), trial.input({4, 8})))};
  trial.fetches = {ops::concat({ops::sigmoid(exact_product(trial, 4)), exact_product(trial, 2)}, 1)};
  EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-5));
}

// Each is stored, since it is read across. Near 1000 bfloat16 counts in fours, and it has nothing between 0.996 and 1.
TEST_F(NarrowActivations, LeaveDataSumsAndGatesTheirDigits) {
  Trial trial(8, 0);
  const Value y = exact_product(trial, 8) / 100;
  const Value large = trial.input({kBatch, 8}, DType::Float32, 1000, 1001);
  for (const Value& value :
       {y + large, (y + 1000) * 3 / 3, ops::relu(large), ops::relu(y + large), ops::where(y > 0, y, large),
        ops::maximum(y, large), ops::sigmoid(y + 7) * 1000, ops::tanh(y + 4) * 1000, ops::exp(y / 100) * 1000}) {
    trial.fetches.push_back(ops::sum(ops::swap_axes(value, 0, 1) - 1000, {0}));
  }
  EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 5e-3));
}

// These find the largest again by comparing. Rounding would tie it with its neighbours, or make it equal to none.
TEST_F(NarrowActivations, LoseNoGradientOfAMaximum) {
  const std::vector<Value (*)(const Value&)> all = {
      [](const Value& y) { return ops::max(y, {1}); }, [](const Value& y) { return ops::maximum(y, 0.3); },
      [](const Value& y) { return nn::max_pool(ops::reshape(y, {kBatch, 2, 16, 16}), {2, 2}, {.strides = {2, 2}}); }};
  for (const auto& largest : all) {
    Trial trial(32, 0);
    const Value y = exact_product(trial, 512) * trial.input({kBatch, 512}, DType::Float32, 0, 0.1);
    const Value gradient = gradients(ops::sum(largest(y)), {y})[0].dense();
    trial.fetches = {ops::sum(gradient * trial.input({kBatch, 512}), {1})};
    EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-4)) << &largest - all.data();
  }
}

TEST_F(NarrowActivations, LeaveASoftmaxItsScores) {
  for (const double scale : {1.0, 1e6}) {
    Trial trial(8, 0);
    const Value scores = exact_product(trial, 16) * trial.input({kBatch, 16}) * scale;
    trial.fetches = {ops::sum(nn::softmax(scores) * trial.input({16}), {1})};
    EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-5)) << scale;
  }
}

TEST_F(NarrowActivations, LeaveABodyItsInputs) {
  Trial trial(8, 0);
  const auto total = [](const Value& row) { return ops::sum(row); };
  trial.fetches = {ops::sum(ops::map_fn(total, exact_product(trial, 16) / 3))};
  EXPECT_TRUE(follows_floats(trial, {.optimizations = kAtAnySize}, 1e-5));
}

// Workers with other shares have other plans, so what each computes for itself is not rounded at all.
TEST_F(NarrowActivations, LeaveEveryWorkerTheSameWeights) {
  Trial trial(1, 0);
  const Value factor = trial.graph.variable({.name = "factor", .shape = {8, 4}});
  const Value whole = ops::matmul(factor + trial.input({8, 4}), trial.input({4, 8}));
  const Value y = ops::matmul(trial.input({kBatch, 8}), ops::tanh(whole));
  trial.fetches = {y};
  trial.targets = {optim::Optimizer{.method = optim::Sgd{}, .rate = 0.01}.minimize(ops::sum(y * y))};
  Setting setting{.workers = 2, .optimizations = {.narrow = false}, .make_backend = in_bfloat16};
  const Outcome wide = trial.on_cpu(setting)[0];
  setting.optimizations = kAtAnySize;
  for (const Outcome& outcome : trial.on_cpu(setting)) expect_same_variables({wide, outcome});
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE(seed);
    expect_same_variables(
        random_trial(seed).on_cpu({.workers = 3, .optimizations = kAtAnySize, .make_backend = in_bfloat16}));
  }
}

TEST_F(NarrowActivations, PassThroughLoopsPadsAndJoins) {
  int tried = 0;
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE(seed);
    tried += expect_same_when_narrow(random_trial(seed), 1);
  }
  EXPECT_GT(tried, 0);
  // Long enough for many tiles, and for a row that repeats.
  Trial trial(70, 0);
  const Value x = trial.input({kBatch, 50});
  trial.fetches = {ops::concat({x, ops::swap_axes(trial.input({37, kBatch}), 0, 1)}, 1), ops::pad(x, 1, 2, 3),
                   ops::sin(x * trial.input({50}) + trial.input({kBatch, 1}))};
  for_each_instruction_set([&] { EXPECT_EQ(expect_same_when_narrow(trial, 1), 9); });
}

TEST_F(NarrowActivations, ChangeNoBitOfARandomGraph) {
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE(seed);
    expect_same_bits(random_trial(seed), {.band = false}, 1);
  }
}

}  // namespace
}  // namespace bivy::testing
