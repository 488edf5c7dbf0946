// Activations that are kept as bfloat16.
#include "cpu/onednn.h"
#include "exec/in_bfloat16.h"
#include "exec/instruction_sets.h"
#include "exec/random_graph.h"
#include "nn/layers.h"
#include "nn/optimizer.h"

namespace bivy::testing {
namespace {

class NarrowActivations : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN chooses what to round";
  }
};

Plan plan_in_bfloat16(const Trial& trial, const Optimizations& optimizations) {
  ThreadPool pool(1);
  const Program program = prepare(extract_program(trial.fetches, trial.targets), /*split=*/false, {});
  return make_plan(program, {{kBatch, trial.batch}}, *in_bfloat16(pool), optimizations);
}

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

TEST_F(NarrowActivations, ChangeNoBitOfARandomGraph) {
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    SCOPED_TRACE(seed);
    expect_same_bits(random_trial(seed), {.band = false}, 1);
  }
}

}  // namespace
}  // namespace bivy::testing
