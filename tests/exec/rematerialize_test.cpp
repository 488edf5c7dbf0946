// Steps that compute values twice, to need less memory.
#include "compile/rematerialize.h"

#include "exec/trial.h"
#include "nn/layers.h"
#include "nn/optimizer.h"

namespace bivy::testing {
namespace {

Trial deep_network(std::string_view prefix) {
  using namespace ops;
  Trial trial(256, 5);
  trial.steps = 2;
  Value x = trial.input({kBatch, 8});
  for (int layer = 0; layer < 12; ++layer) {
    const auto scope = trial.graph.scope(fmt::format("{}{}", prefix, layer));
    const Value wide = nn::batch_norm("norm", nn::linear("up", x, 64), nn::Mode::Train);
    x = x + nn::linear("down", nn::dropout("dropout", tanh(wide), 0.25, nn::Mode::Train), 8);
  }
  trial.fetches = {mean(x * x)};
  trial.targets = {optim::Optimizer{.method = optim::Sgd{}, .rate = 0.01}.minimize(trial.fetches[0])};
  return trial;
}

Plan plan_of(const Trial& trial, size_t most_bytes) {
  ThreadPool pool(1);
  const Program program = prepare(extract_program(trial.fetches, trial.targets), /*split=*/false, {});
  return make_plan(program, {{kBatch, trial.batch}}, *cpu::make_backend(pool), {.most_arena_bytes = most_bytes});
}

TEST(Rematerialization, RepeatsOnlyAsMuchAsMakesThePlanFit) {
  const Trial trial = deep_network("layer");
  const Plan usual = plan_of(trial, SIZE_MAX);
  EXPECT_FALSE(plan_of(trial, usual.arena_bytes).recomputes_to_fit);
  const Plan smaller = plan_of(trial, usual.arena_bytes * 3 / 4);
  const Plan smallest = plan_of(trial, 0);
  EXPECT_LE(smaller.arena_bytes, usual.arena_bytes * 3 / 4);
  EXPECT_LE(smallest.arena_bytes, usual.arena_bytes / 3);
  EXPECT_LT(smaller.steps.size(), smallest.steps.size());
  EXPECT_LT(smallest.steps.size(), usual.steps.size() * 3 / 2);
}

TEST(Rematerialization, HonoursMarkedRegionsWithoutALimit) {
  EXPECT_LE(plan_of(deep_network(kRecomputedRegion), SIZE_MAX).arena_bytes,
            plan_of(deep_network("layer"), SIZE_MAX).arena_bytes / 3);
}

TEST(Rematerialization, ChangesNoBit) {
  const Trial trial = deep_network("layer");
  for (Setting setting : {Setting{.workers = 2}, Setting{.threads = 2}}) {
    setting.optimizations.band = false;  // a plan may do without bands to fit, and they round sums in another order
    const Outcome usual = trial.on_cpu(setting)[0];
    setting.optimizations.most_arena_bytes = 0;
    const Outcome thrifty = trial.on_cpu(setting)[0];
    for (size_t i = 0; i < usual.size(); ++i) EXPECT_TRUE(usual[i].value == thrifty[i].value) << usual[i].name;
  }
}

}  // namespace
}  // namespace bivy::testing
