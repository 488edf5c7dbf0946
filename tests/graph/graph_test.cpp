#include <cmath>

#include "graph/gradient.h"
#include "graph/ops.h"
#include "support/expect.h"

namespace bivy::testing {
namespace {

using namespace ops;

template <typename Action>
::testing::AssertionResult refused(const Action& action, std::initializer_list<std::string_view> parts) {
  return throws<InputError>(action, parts);
}

TEST(Dim, IsAPolynomialInNamedLengths) {
  const Dim dim = (Dim("batch") * 2 + 4) * "length";
  EXPECT_EQ(to_string(dim), "4*length + 2*batch*length");
  EXPECT_EQ(dim.substitute({{"batch", 3}, {"length", 5}}).fixed(), 50);
  EXPECT_TRUE(dim.divided_by(Dim("length") * 2) == Dim("batch") + 2);
  EXPECT_FALSE(dim.divided_by("batch"));
  EXPECT_FALSE(dim.divided_by(0));
  EXPECT_EQ((dim - dim).fixed(), 0);
  EXPECT_TRUE(refused([] { return Dim(INT64_MAX) * 2; }, {"too large"}));
}

TEST(Shapes, FollowASymbolicBatch) {
  const Graph graph;
  const Value x = graph.input("x", {kBatch, 6});
  EXPECT_EQ(to_string(reshape(x, {-1, 2}).shape()), "[3*batch, 2]");
  EXPECT_EQ(to_string(concat({x, pad(x, 0, 1, 0)}, 0).shape()), "[2*batch + 1, 6]");
  EXPECT_EQ(to_string((expand_dims(x, 1) < x).type()), "bool[batch, batch, 6]");
  EXPECT_EQ(to_string(take(x, graph.input("ids", {kBatch, 2}, DType::Int64), -1, 1).shape()), "[batch, 2]");
  EXPECT_EQ(to_string(sum(x, {-1}, true).shape()), "[batch, 1]");
}

TEST(Shapes, ErrorsGiveTheOpTheRuleAndTheShapes) {
  const Graph graph;
  const Value x = graph.input("x", {kBatch, 6});
  const Value w = graph.variable({"w", {5, 2}});
  const Value ids = graph.input("ids", {kBatch}, DType::Int32);
  const auto scope = graph.scope("hidden");
  EXPECT_TRUE(refused([&] { matmul(x, w); }, {"matmul in \"hidden\": the first must have as many columns as the second "
                                              "has rows, but got float32[batch, 6], float32[5, 2]."}));
  EXPECT_TRUE(refused([&] { return x + w; }, {"add", "must match", "[batch, 6]", "[5, 2]"}));
  EXPECT_TRUE(refused([&] { return x * expand_dims(ids, 1); }, {"mul", "must match", "float32", "int32"}));
  EXPECT_TRUE(refused([&] { return ids * 0.5; }, {"mul", "0.5", "int32"}));
  EXPECT_TRUE(refused([&] { exp(ids); }, {"exp", "needs float32", "int32[batch]"}));
  EXPECT_TRUE(refused([&] { where(x, x, 0); }, {"select", "must be bool"}));
  EXPECT_TRUE(refused([&] { reshape(x, {-1, 4}); }, {"reshape", "number of elements", "[batch, 6]", "[-1, 4]"}));
  EXPECT_TRUE(refused([&] { broadcast(x, {kBatch, 12}); }, {"broadcast", "grow from 1", "[batch, 12]"}));
  EXPECT_TRUE(refused([&] { transpose(x, {0, 0}); }, {"transpose", "each axis once", "[0, 0]"}));
  EXPECT_TRUE(refused([&] { slice(x, 1, 4, 2, 2); }, {"slice", "inside the whole", "[batch, 6]"}));
  EXPECT_TRUE(refused([&] { concat({x, w}, 0); }, {"concat", "only along the axis", "[5, 2]"}));
  EXPECT_TRUE(refused([&] { sum(x, {2}); }, {"[batch, 6]", "no axis 2"}));
  EXPECT_TRUE(refused([&] { take(w, x); }, {"take", "must be integers"}));
  EXPECT_TRUE(refused([&] { scatter_add(w, ids, x); }, {"scatter_add", "the updates must", "[batch, 6]"}));
  EXPECT_TRUE(refused([&] { assign(w, x); }, {"assign", "variable's type and shape", "\"w\""}));
  EXPECT_TRUE(refused([&] { return x + Graph().scalar(1); }, {"add", "different graphs"}));
  EXPECT_TRUE(refused([&] { gradients(x, {w}); }, {"scalar", "[batch, 6]"}));
  EXPECT_TRUE(refused([&] { graph.variable({"w", {2, 5}}); }, {"\"w\"", "already declared"}));
}

TEST(Graph, AScopeMayOutliveTheHandleThatOpenedIt) {
  const Graph graph;
  const auto outer = graph.scalar(0).graph().scope("a");
  {
    const auto inner = graph.scope("b");
    EXPECT_EQ(graph.scoped("weight"), "a.b.weight");
  }
  EXPECT_EQ(graph.scoped("weight"), "a.weight");
}

TEST(Gradients, StaySparseWhileOnlyLookupsReachATable) {
  const Graph graph;
  const Value table = graph.variable({"table", {100, 2}});
  const Value unused = graph.variable({"unused", {}});
  const Value looked_up = sum(take(table, graph.input("ids", {kBatch}, DType::Int32)));
  const std::vector<Gradient> found = gradients(looked_up + stop_gradient(unused), {table, unused});
  EXPECT_TRUE(found[0].sparse());
  EXPECT_TRUE(found[1].empty());
  EXPECT_FALSE(gradients(looked_up + sum(table), {table})[0].sparse());
}

TEST(Variables, StartFromTheSeedTheNameAndThePosition) {
  const Variable normal{"normal", {2000, 5}, init::Normal{3}};
  const Tensor whole = initial_value(normal, 1);
  EXPECT_TRUE(initial_rows(normal, 1, 70, 9) == whole.slice_rows(70, 9));
  EXPECT_FALSE(initial_value(normal, 2) == whole);
  EXPECT_FALSE(initial_value({"other", normal.shape, normal.initializer}, 1) == whole);
  const auto deviation = [](const Tensor& tensor) {
    double squares = 0;
    for (const float value : tensor.values<float>()) squares += value * value;
    return std::sqrt(squares / tensor.size());
  };
  EXPECT_NEAR(deviation(whole), 3, 0.1);
  EXPECT_NEAR(deviation(initial_value({"uniform", normal.shape, init::Uniform{3}}, 1)), 3 / std::sqrt(3), 0.05);
}

}  // namespace
}  // namespace bivy::testing
