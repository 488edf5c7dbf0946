// tests/python/test_ops.py holds the composed ops to PyTorch's values. These are about the graphs that they make.
#include <functional>
#include <limits>

#include "graph/gradient.h"
#include "nn/activations.h"
#include "nn/arrays.h"
#include "nn/norms.h"
#include "nn/sequences.h"
#include "nn/spatial.h"
#include "support/expect.h"

namespace bivy::testing {
namespace {

using namespace nn;
using namespace ops;

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

TEST(ComposedOps, RefuseBadArgumentsByName) {
  const Graph graph;
  const Value rows = graph.input("rows", {kBatch, 4});
  const Value image = graph.input("image", {kBatch, 4, 6, 6});
  const Value steps = graph.input("steps", {kBatch, 3, 8});
  const Value ids = graph.input("ids", {kBatch, 5}, DType::Int64);
  const Value weight = graph.input("weight", {2, 8});
  const Value empty = slice(rows, 1, 0, 0);
  const std::vector<std::pair<std::string_view, std::function<void()>>> cases = {
      {"argmax: it needs an axis 2", [&] { argmax(rows, 2); }},
      {"argmin: the axis must not be empty", [&] { argmin(empty, 1); }},
      {"cumsum: it needs numbers", [&] { cumsum(rows > 0, 1); }},
      {"along a named length it needs float32", [&] { prod(ids, {0}); }},
      {"an operand for each term", [&] { einsum("", {}); }},
      {"a letter for each axis", [&] { einsum("i...jk", {rows}); }},
      {"only letters", [&] { einsum("i.j", {rows}); }},
      {"only letters", [&] { einsum("ij->i->j", {rows}); }},
      {"the same length", [&] { einsum("ij,jk", {rows, weight}); }},
      {"once, and in an operand", [&] { einsum("ij->jj", {rows}); }},
      {"at least one part", [&] { stack({}, 0); }},
      {"a count for each axis", [&] { tile(rows, {2}); }},
      {"cut more than there is", [&] { pad_constant(rows, 1, -3, -2, 0); }},
      {"cannot be held as int64", [&] { pad_constant(ids, 1, 1, 1, 0.5); }},
      {"", [&] { pad_constant(rows, 1, kHuge, kHuge, 0); }},
      {"", [&] { pad_constant(rows, 1, -kHuge - 1, 0, 0); }},
      {"the mode must be", [&] { pad_from_self(rows, 1, 1, 1, "mirror"); }},
      {"must not be empty", [&] { pad_from_self(empty, 1, 1, 1, "edge"); }},
      {"ids must be integers", [&] { one_hot(rows, 3); }},
      {"no longer than the table", [&] { take_along(rows, ids, 0); }},
      {"the ids' shape", [&] { put_along(rows, ids, rows, 1); }},
      {"no more than there are", [&] { take_at(rows, {ids, ids, ids}); }},
      {"the low bound", [&] { hard_tanh(rows, 1, -1); }},
      {"divide the channels", [&] { group_standardize(image, 0, 1); }},
      {"axes of space", [&] { conv(rows, weight, {}); }},
      {"the weight must be", [&] { conv_transpose(image, weight, {}); }},
      {"must fit", [&] { max_pool(image, {7, 7}, {}); }},
      {"from 1 to 2^24", [&] { max_pool(image, {2, 2}, {.strides = {0, 0}}); }},
      {"from 1 to 2^24", [&] { average_pool(image, {kHuge, 2}, {.dilations = {kHuge, 1}}); }},
      {"from 1 to 2^24", [&] { adaptive_average_pool(image, {0, 1}); }},
      {"must be finite", [&] { resample(image, 2, {std::numeric_limits<double>::quiet_NaN()}, "linear"); }},
      {"the method must be", [&] { resample(image, 2, {0}, "area"); }},
      {"the same width", [&] { attention(steps, image, image); }},
      {"the mask must be", [&] { attention(rows, rows, rows, {.mask = cast(slice(rows, 1, 0, 1), DType::Int32)}); }},
      {"the cell must be", [&] { recurrent("elman", steps, weight); }},
      {"the weight must be float32[2, 6]", [&] { recurrent("gru", steps, weight); }},
      {"the mask must be bool[batch, 3]", [&] { recurrent("lstm", steps, weight, {.mask = ids}); }},
      {"at most 4096 steps", [&] { recurrent("lstm", tile(steps, {1, 2000, 1}), weight); }},
  };
  for (const auto& [message, action] : cases) EXPECT_TRUE(throws<InputError>(action, {message})) << message;

  const auto scope = graph.scope("head");
  EXPECT_TRUE(throws<InputError>([&] { flip(rows, 5); }, {"flip in \"head\"", "float32[batch, 4]"}));
}

int64_t elements_in_gradient(int64_t steps) {
  const Graph graph;
  const Value gates = graph.input("gates", {1, steps, 8});
  gradients(sum(recurrent("lstm", gates, graph.input("weight", {2, 8})).outputs), {gates});
  int64_t elements = 0;
  for (int id = 0; id < graph.size(); ++id) elements += product(graph.node(id).types[0].shape).fixed().value_or(0);
  return elements;
}

// Eight times the steps would be 64 times the elements, if each step were cut from the whole.
TEST(Recurrent, GradientDoesNotGrowAsTheSquareOfTheSteps) {
  EXPECT_LT(elements_in_gradient(128), 12 * elements_in_gradient(16));
}

TEST(TakeAt, LeavesEachRowToItsWorkerWhenTheIdsCountTheRows) {
  const Graph graph;
  const Value own = wrap_ids(iota(graph, kBatch), kBatch);
  const Value picks = graph.input("picks", {kBatch}, DType::Int64);
  const Value table = graph.input("table", {kBatch, 5, 2});
  EXPECT_EQ(take_at(table, {own, picks}).node().get<int64_t>("batch_axes"), 1);
  EXPECT_EQ(take_at(table, {own, expand_dims(picks, 1)}).node().get<int64_t>("batch_axes"), 0);
}

}  // namespace
}  // namespace bivy::testing
