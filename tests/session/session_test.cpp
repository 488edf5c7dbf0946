#include "session/session.h"

#include <gtest/gtest.h>

#include "nn/layers.h"
#include "nn/optimizer.h"

namespace bivy {
namespace {

constexpr SessionOptions kOneThread = {.threads = 1};

Value counter(const Graph& graph, const std::string& name) {
  return graph.variable({.name = name, .initializer = init::Fill{}, .role = Variable::Role::Buffer});
}

TEST(Session, FitsALine) {
  const Graph graph;
  const Value x = graph.input("x", {kBatch, 1});
  const Value loss = ops::mean(ops::square(nn::linear("line", x, 1) - (x * 2 + 1)));
  const Value step = optim::Optimizer{.method = optim::Sgd{}, .rate = 0.3}.minimize(loss);
  Session session(graph, kOneThread);
  for (int i = 0; i < 50; ++i) session.run({loss, step}, {{"x", Tensor::of<float>({3, 1}, {-1, 0, 1})}});
  EXPECT_NEAR(session.variables().at("line.weight").at(0), 2, 1e-4);
  EXPECT_NEAR(session.variables().at("line.bias").at(0), 1, 1e-4);
}

TEST(Session, ResultsOutliveLaterRunsAndCanBeFedBack) {
  const Graph graph;
  const Value doubled = graph.input("x", {}) * 2;
  Session session(graph, kOneThread);
  const Tensor first = session.run(doubled, {{"x", Tensor::scalar(DType::Float32, 1)}});
  EXPECT_EQ(session.run(doubled, {{"x", first}}).at(0), 4);
  EXPECT_EQ(first.at(0), 2);
}

TEST(Session, KeepsVariablesAsTheGraphGrowsAndFunctionsAreDropped) {
  const Graph graph;
  const Value count = counter(graph, "count");
  const Value tick = ops::assign(count, count + 1);
  Session session(graph, kOneThread);
  for (int i = 1; i <= 20; ++i) {
    EXPECT_EQ(session.run(tick + counter(graph, std::to_string(i))).at(0), i);
  }
  EXPECT_EQ(session.run(tick).at(0), 21);
  EXPECT_EQ(session.variables().size(), 21);
}

TEST(Session, StartsFromGivenValuesOrFromTheSeed) {
  const Graph graph;
  const Value drawn = graph.variable({.name = "drawn", .initializer = init::Normal{}});
  EXPECT_EQ(Session(graph, kOneThread, {{"drawn", Tensor::scalar(DType::Float32, 7)}}).run(drawn).at(0), 7);
  const auto with_seed = [&](uint64_t seed) { return Session(graph, {.threads = 1, .seed = seed}).run(drawn).at(0); };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
}

TEST(Session, RefusesWhatIsNotItsOwn) {
  const Graph graph;
  const Value x = graph.input("x", {2});
  Session session(graph, kOneThread);
  EXPECT_THROW(session.run(Graph().scalar(1)), InputError);
  EXPECT_THROW(session.run(-x), InputError);
  EXPECT_THROW(Session(graph, {.threads = -1}), InputError);
  EXPECT_TRUE(session.run(std::vector<Value>()).empty());
}

}  // namespace
}  // namespace bivy
