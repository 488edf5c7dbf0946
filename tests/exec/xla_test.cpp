// Those of Xla need a device: `make test-xla` installs a plugin for the CPU, and `make check-device` takes a GPU.
#include <unistd.h>

#include <cmath>
#include <list>

#include "base/environment.h"
#include "exec/machine.h"
#include "exec/primitive_table.h"
#include "exec/random_graph.h"
#include "support/expect.h"
#include "xla/backend.h"
#include "xla/client.h"
#include "xla/module.h"

namespace bivy::testing {
namespace {

template <bool kBfloat16 = false>
std::unique_ptr<Backend> device_backend(ThreadPool& pool) {
  return xla::make_backend(cpu::make_backend(pool),
                           {std::make_shared<xla::Client>(environment("BIVY_TEST_DEVICE")), kBfloat16});
}

class Xla : public ::testing::Test {
 protected:
  void SetUp() override {
    if (environment("BIVY_TEST_DEVICE").empty()) GTEST_SKIP() << "run `make test-xla`";
  }
};

Outcome cpu_outcome(const Trial& trial) {
  Outcome outcome = trial.on_reference();
  const Outcome found = trial.on_cpu({})[0];
  for (size_t i = 0; i < outcome.size(); ++i) outcome[i].value = found[i].value;
  return outcome;
}

// XLA takes a subnormal number for zero, and may divide by way of a reciprocal.
void avoid_subnormals(const TensorMap& feeds) {
  for (const auto& [name, feed] : feeds) {
    for (float& value : feed.dtype() == DType::Float32 ? feed.values<float>() : std::span<float>()) {
      if (std::fpclassify(value) == FP_SUBNORMAL) value = 0;
      if (std::fpclassify(1 / value) == FP_SUBNORMAL) value /= 8;
    }
  }
}

TEST(Claim, EachProcessGetsADeviceOfItsOwnHoweverTheyAreListed) {
  const auto devices_from = [](int first) {
    std::vector<std::string> names(4);
    for (int i = 0; i < 4; ++i) names[i] = fmt::format("{} of test {}", (first + i) % 4, getpid());
    return names;
  };
  std::list<xla::Claim> claims;
  // Dask-CUDA rotates the list, so that each worker's own is first.
  for (const int own : {2, 0, 3, 1}) EXPECT_EQ(claims.emplace_back(devices_from(own)).index(), 0U);
  claims.pop_back();
  EXPECT_EQ(claims.emplace_back(devices_from(0)).index(), 1U);
  for (size_t shared = 0; shared < 4; ++shared) EXPECT_EQ(claims.emplace_back(devices_from(0)).index(), shared);
}

TEST_F(Xla, EveryRowAgreesWithTheCpu) {
  for (const int64_t batch : {0, 37}) {
    for_each_use(batch, true, [](const Trial& trial, Op op) {
      avoid_subnormals(trial.feeds);
      const Setting setting{.optimizations = {false}, .make_backend = device_backend};
      EXPECT_TRUE(trial.gives(cpu_outcome(trial), setting, std::max(slack_for(trial, op), 1e-6)));
    });
  }
}

TEST_F(Xla, EveryProductInBfloat16IsCloseToTheCpus) {
  for_each_use(37, false, [](const Trial& trial, Op op) {
    if (op != Op::Matmul && op != Op::Convolution && op != Op::ConvolutionInput && op != Op::ConvolutionWeight) return;
    const Setting setting{.optimizations = {false}, .make_backend = device_backend<true>};
    EXPECT_TRUE(trial.gives(cpu_outcome(trial), setting, 0.2));
  });
}

TEST_F(Xla, CollectivesGoThroughTheHost) {
  for_each_use(5, false, [](const Trial& trial, Op op) {
    if (primitive(op).form == Form::Elementwise) return;
    EXPECT_TRUE(trial.gives(cpu_outcome(trial), {.workers = 2, .make_backend = device_backend}, 2e-5));
  });
}

TEST_F(Xla, RandomGraphsTrainAsOnTheCpu) {
  for (uint64_t seed = 0; seed < graph_count(); ++seed) {
    const Trial trial = random_trial(seed);
    const Setting setting{.workers = 1 + static_cast<int>(seed % 2), .make_backend = device_backend};
    EXPECT_TRUE(trial.gives(cpu_outcome(trial), setting, 5e-5)) << "seed " << seed;
  }
}

TEST_F(Xla, AScatterAddSumsLongRunsOfOneRow) {
  for (const int64_t batch : {1, 2, 64, 65, 1000}) {
    Trial trial(batch, 0);
    const Value table = ops::zeros(trial.graph, {DType::Float32, {5, 3}}) + 1;
    trial.fetches = {ops::scatter_add(table, trial.ids({kBatch}, 3), trial.input({kBatch, 3}))};
    EXPECT_TRUE(trial.gives(cpu_outcome(trial), {.make_backend = device_backend}, 1e-4)) << batch << " rows";
  }
}

TEST_F(Xla, AModuleIsCompiledOnceAndATensorIsCopiedOnce) {
  int compilations = 0;
  const xla::Client client(environment("BIVY_TEST_DEVICE"), [&](bool begins) { compilations += begins ? 1 : 0; });
  const Graph graph;
  const Tensor weight(DType::Float32, {2000});
  graph.set_output("y", graph.input("x", {2000}) + graph.constant(weight));
  const xla::Module module = xla::module_of(graph, {.passes_constants = true});
  EXPECT_LT(module.text.size(), 1000U);
  EXPECT_EQ(client.compile(module.text), client.compile(module.text));
  EXPECT_EQ(compilations, 1);
  const xla::DeviceBuffer copy = client.shared_copy(weight);
  EXPECT_EQ(client.shared_copy(module.constants.at(0)), copy);
  EXPECT_NE(client.shared_copy(weight.clone()), copy);
}

TEST_F(Xla, ASortLeavesOutWhatLiesBeyondARunTimeLength) {
  Trial trial(40, 0);
  trial.fetches = {ops::argsort(ops::unique(trial.ids({kBatch}, 9) + 1).ids)};
  EXPECT_TRUE(trial.gives(cpu_outcome(trial), {.make_backend = device_backend}, 0));
}

TEST_F(Xla, Bfloat16RoundsTheOperandsOfProductsAndNothingElse) {
  Trial trial(1, 0);
  const Value x = trial.graph.constant(Tensor::of<float>({1, 2}, {1.001F, 256})) + (trial.input({kBatch, 2}) * 0);
  trial.fetches = {ops::matmul(x, trial.graph.constant(Tensor::of<float>({2, 1}, {1, 1}))), ops::sum(x)};
  const Outcome outcome = trial.on_cpu({.make_backend = device_backend<true>})[0];
  EXPECT_EQ(outcome[0].value.at(0), 257);
  EXPECT_FLOAT_EQ(outcome[1].value.at(0), 257.001F);
}

TEST_F(Xla, AStepIsOneCallAndItsStateStaysOnTheDevice) {
  const SmallModel model;
  Machine machine(model.graph);
  machine.backend = device_backend(machine.pool);
  machine.backend->keep(machine.variables, "");
  const Tensor first = machine.variables.at("last.weight").clone();
  exec::Function step({model.loss}, {model.update}, machine.environment());
  const double first_loss = step.run(SmallModel::batch(8))[0].at(0);
  EXPECT_LT(step.run(SmallModel::batch(8))[0].at(0), first_loss);
  EXPECT_EQ(std::ranges::count_if(step.plan().steps, [](const Step& each) { return each.is(Op::Call); }), 1);
  EXPECT_LT(step.plan().arena_bytes, 1024U);
  EXPECT_EQ(machine.variables.at("last.weight"), first);
  machine.backend->settle();
  EXPECT_NE(machine.variables.at("last.weight"), first);
}

TEST_F(Xla, AnIdOutOfRangeIsRefusedAndChangesNothing) {
  const SmallModel model;
  Machine machine(model.graph);
  machine.backend = device_backend(machine.pool);
  machine.backend->keep(machine.variables, "");
  TensorMap before = machine.variables;
  for (auto& [name, value] : before) value = value.clone();
  exec::Function step({model.loss}, {model.update}, machine.environment());
  EXPECT_TRUE(throws<InputError>([&] { step.run({{"ids", Tensor::of<int32_t>({2}, {1, 5000})}}); }, {"index 5000"}));
  machine.backend->settle();
  EXPECT_EQ(machine.variables, before);
}

}  // namespace
}  // namespace bivy::testing
