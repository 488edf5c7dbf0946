#include <algorithm>

#include "exec/collectives.h"
#include "exec/machine.h"
#include "exec/trial.h"
#include "support/expect.h"
#include "support/group.h"

namespace bivy::testing {
namespace {

using namespace ops;

// Two weights that are large enough to travel alone, and a small one.
Trial wide_network() {
  Trial trial(4, 0);
  const Value hidden = tanh(nn::linear("b", tanh(nn::linear("a", trial.input({kBatch, 256}), 256)), 256));
  trial.fetches = {mean(square(nn::linear("c", hidden, 5)))};
  trial.targets = {optim::Optimizer{.method = optim::Sgd{}, .rate = 0.5}.minimize(trial.fetches[0])};
  return trial;
}

TEST(Overlap, AGradientLeavesBeforeTheNextIsMadeAndIsAwaitedOnlyByTheUpdate) {
  const Trial trial = wide_network();
  run_group(2, net::TransportChoice::Tcp, [&](net::Communicator& group) {
    Machine machine(trial.graph);
    exec::Function step(trial.fetches, trial.targets, machine.environment(&group));
    step.run({{"x0", {DType::Float32, {2, 256}}}}, 4);
    const std::vector<Step>& steps = step.plan().steps;
    const auto last_product = std::ranges::find_if(steps.rbegin(), steps.rend(), &Step::is_product).base() - 1;
    EXPECT_GT(std::count_if(steps.begin(), last_product, std::mem_fn(&Step::is_collective)), 0);
    EXPECT_EQ(exec::collectives_needed(step.plan()).at(last_product - steps.begin()), 0U);
  });
  EXPECT_TRUE(trial.gives(trial.on_reference(), {.workers = 3}, 1e-5));
}

TEST(Overlap, ANarrowWireRoundsLargeGradientsAndNotTheLoss) {
  const Trial trial = wide_network();
  const Setting narrow{.workers = 3, .numerics = {.narrow_wire = true}};
  const Outcome exact = trial.on_cpu({.workers = 3})[0];
  EXPECT_EQ(trial.on_cpu(narrow)[0][0].value, exact[0].value);
  EXPECT_FALSE(trial.gives(exact, narrow, 1e-7));
  EXPECT_TRUE(trial.gives(exact, narrow, 1e-3));
}

TEST(Overlap, AStepThatFailsWithAnExchangeUnderWayHangsNeitherWorker) {
  const Graph graph;
  const Value ids = graph.input("ids", {kBatch}, DType::Int32);
  const Value first = sum(graph.input("x", {kBatch, 70'000}), {0});
  const Value second = sum(take(graph.variable({"table", {3}}), ids));
  run_group(2, net::TransportChoice::Tcp, [&](net::Communicator& group) {
    Machine machine(graph);
    exec::Function step({first, second}, {}, machine.environment(&group));
    const TensorMap feeds = {{"ids", Tensor::of<int32_t>({1}, {group.rank() * 9})},
                             {"x", {DType::Float32, {1, 70'000}}}};
    const auto run = [&] { step.run(feeds, 2); };
    EXPECT_TRUE(group.rank() == 0 ? throws<PeerError>(run) : throws<InputError>(run, {"index 9"}));
  });
}

}  // namespace
}  // namespace bivy::testing
