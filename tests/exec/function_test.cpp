#include <algorithm>

#include "exec/machine.h"
#include "support/expect.h"
#include "support/group.h"

namespace bivy::testing {
namespace {

using namespace ops;

Plan plan_of(const std::vector<Value>& fetches, const TensorMap& feeds, Optimizations optimizations = {}) {
  Machine machine(fetches[0].graph());
  exec::Function function(fetches, {}, machine.environment(nullptr, optimizations));
  function.run(feeds);
  return function.plan();
}

::testing::AssertionResult refused(const Value& fetch, const TensorMap& feeds,
                                   std::initializer_list<std::string_view> parts) {
  return throws<InputError>([&] { plan_of({fetch}, feeds); }, parts);
}

TEST(Function, NamesAnInputThatIsMissingOrDoesNotFit) {
  const Graph graph;
  const Value sum = graph.input("a", {kBatch, 2}) + graph.input("b", {kBatch, 2});
  const Tensor three(DType::Float32, {3, 2});
  EXPECT_TRUE(refused(sum, {{"a", three}}, {"\"b\"", "not given"}));
  EXPECT_TRUE(
      refused(sum, {{"a", three}, {"b", {DType::Float32, {4, 2}}}}, {"must be float32[batch, 2]", "[3, 2]", "[4, 2]"}));
  EXPECT_TRUE(refused(sum, {{"a", three}, {"b", {DType::Int32, {3, 2}}}}, {"\"b\"", "int32[3, 2]"}));
}

TEST(Function, NamesTheLayerOfAnIndexOutOfRange) {
  const SmallModel model;
  for (const int32_t id : {-1, 5000}) {
    EXPECT_TRUE(refused(model.loss, {{"ids", Tensor::of<int32_t>({2}, {0, id})}},
                        {"\"table\"", std::to_string(id), "5,000 rows", "make the table larger"}));
  }
  const Graph graph;
  const Value row = take(graph.variable({"words", {3, 2}}), graph.scalar(3, DType::Int64));
  EXPECT_TRUE(refused(row, {}, {"\"words\"", "index 3", "3 rows"}));
}

TEST(Function, RefusesByNameWhatCannotFollowARunTimeLength) {
  const Graph graph;
  const Value distinct = unique(graph.input("ids", {kBatch}, DType::Int32)).ids;
  const Value rows = take(graph.input("table", {3, 2}), distinct);
  const TensorMap feeds = {{"ids", {DType::Int32, {4}}}, {"table", {DType::Float32, {3, 2}}}};
  EXPECT_TRUE(refused(matmul(rows, graph.constant({DType::Float32, {2, 2}})), feeds, {"matmul", "run time"}));
  EXPECT_TRUE(refused(slice(rows, 0, 0, 9), feeds, {"slice", "run time"}));
  EXPECT_TRUE(refused(pad(rows, 1, 1, 1), feeds, {"pad", "run time"}));
  EXPECT_TRUE(refused(sum(reshape(rows, {2, -1}), {1}), feeds, {"distinct", "run time"}));
  EXPECT_TRUE(refused(mean(rows), feeds, {"extent", "distinct"}));
}

TEST(Function, FollowsChangingShapesThroughItsBoundedCache) {
  const Graph graph;
  const Value x = graph.input("x", {kBatch, "length"});
  Machine machine(graph);
  exec::Function count({sum(zeros_like(x) + 1)}, {}, machine.environment());  // needs only x's shape
  for (int64_t call = 0; call < 40; ++call) {
    const int64_t rows = call % 3 == 0 ? 2 : call % 13;
    EXPECT_EQ(count.run({{"x", {DType::Float32, {rows, 50}}}})[0].at(0), rows * 50);
  }
}

TEST(Function, RefusesItsOwnResultAsAFeed) {
  const Graph graph;
  Machine machine(graph);
  exec::Function next({graph.input("x", {2}) + 1}, {}, machine.environment());
  const Tensor first = next.run({{"x", {DType::Float32, {2}}}})[0];
  EXPECT_TRUE(throws<InputError>([&] { next.run({{"x", first}}); }, {"\"x\"", "Clone"}));
  EXPECT_EQ(next.run({{"x", first.clone()}})[0].at(1), 2);
}

TEST(Function, UsesTheVariablesThatItsEnvironmentHoldsNow) {
  const Graph graph;
  const Value from = graph.variable({"from", {}, init::Fill{1}});
  const Value copy = assign(graph.variable({"to", {}}), from);
  Machine machine(graph);
  exec::Function function({copy}, {}, machine.environment());
  EXPECT_EQ(function.run({})[0].at(0), 1);
  const TensorMap old =
      std::exchange(machine.variables, {{"from", Tensor::scalar(DType::Float32, 2)}, {"to", {DType::Float32, {}}}});
  EXPECT_EQ(function.run({})[0].at(0), 2);
  EXPECT_EQ(old.at("to").at(0), 1);
  machine.variables.erase("to");
  EXPECT_TRUE(throws<InputError>([&] { function.run({}); }, {"\"to\"", "float32[]"}));
}

TEST(Plans, EachPassDoesItsJob) {
  const Graph graph;
  const Value x = graph.input("x", {kBatch});
  const Value y = sum(tanh(exp(x * 1) + exp(x)) * x);
  const TensorMap feeds = {{"x", {DType::Float32, {1000}}}};
  const auto instructions = [](const Plan& plan) { return std::get<Loop>(plan.steps.at(0).work).body.size(); };
  EXPECT_EQ(plan_of({y}, feeds).steps.size(), 1U);
  EXPECT_EQ(instructions(plan_of({y}, feeds)), 4U);
  EXPECT_EQ(instructions(plan_of({y}, feeds, {.simplify = false})), 6U);
  EXPECT_EQ(plan_of({y}, feeds, {.fuse = false}).steps.size(), 5U);
  EXPECT_LT(plan_of({y}, feeds, {.fuse = false}).arena_bytes, 2 * 4000U);
  EXPECT_GT(plan_of({y}, feeds, {.fuse = false, .reuse_memory = false}).arena_bytes, 4 * 4000U);
}

TEST(Plans, ALazyTableIsNeitherCopiedNorSentWhole) {
  const SmallModel model;
  run_group(2, net::TransportChoice::Tcp, [&](net::Communicator& group) {
    Machine machine(model.graph);
    exec::Function step({model.loss}, {model.update}, machine.environment(&group));
    step.run(SmallModel::batch(4), 8);
    EXPECT_LT(step.plan().arena_bytes, machine.variables.at("table.weight").bytes().size() / 4);
  });
}

TEST(Plans, SmallGradientsTravelInOneCollective) {
  const Graph graph;
  const Value loss = mean(square(nn::linear("b", relu(nn::linear("a", graph.input("x", {kBatch, 3}), 5)), 2)));
  const Value update = optim::Optimizer{}.minimize(loss);
  run_group(2, net::TransportChoice::Tcp, [&](net::Communicator& group) {
    Machine machine(graph);
    exec::Function step({loss}, {update}, machine.environment(&group));
    step.run({{"x", {DType::Float32, {4, 3}}}}, 8);
    EXPECT_EQ(std::ranges::count_if(step.plan().steps, &Step::is_collective), 1);
  });
}

// Seen in the plan, and then by losing the other worker.
TEST(Plans, NoVariableChangesBeforeTheLastCollectiveHasEnded) {
  const SmallModel model;
  run_group(2, net::TransportChoice::Tcp, [&](net::Communicator& group) {
    Machine machine(model.graph);
    exec::Function step({model.loss}, {model.update}, machine.environment(&group));
    step.run(SmallModel::batch(4), 8);
    const Plan& plan = step.plan();
    const auto last = std::ranges::find_if(plan.steps.rbegin(), plan.steps.rend(), &Step::is_collective).base();
    for (const Step& early : std::span(plan.steps.begin(), last)) {
      for (const View& output : early.outputs) EXPECT_EQ(plan.buffers[output.buffer].kind, Buffer::Kind::Temporary);
    }
    if (group.rank() == 1) return;
    TensorMap before;
    for (const auto& [name, value] : machine.variables) before[name] = value.clone();
    EXPECT_TRUE(throws<PeerError>([&] { step.run(SmallModel::batch(4), 8); }));
    EXPECT_TRUE(machine.variables == before);
  });
}

}  // namespace
}  // namespace bivy::testing
