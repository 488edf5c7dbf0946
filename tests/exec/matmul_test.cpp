#include <cmath>

#include "base/bfloat16.h"
#include "cpu/onednn.h"
#include "exec/in_bfloat16.h"
#include "exec/instruction_sets.h"
#include "exec/trial.h"

namespace bivy::testing {
namespace {

// Rows, depth and columns: around the lengths of strips, vectors and panels, and past those of blocks.
std::vector<Extents> sizes() {
  return {{1, 1, 1},    {1, 70, 33}, {33, 1, 70},  {70, 33, 1},   {31, 50, 81},  {3, 0, 2},
          {14, 16, 16}, {7, 809, 9}, {1031, 3, 5}, {2, 399, 210}, {5, 1024, 128}};
}

Trial in_every_layout(const Extents& size, bool already_rounded = false) {
  Trial trial(size[0], 0);
  const auto input = [&](const Shape& shape) { return trial.input(shape, DType::Float32, -1, 1); };
  const Value a = input({kBatch, size[1]});
  const Value b = input({size[1], size[2]});
  const Value turned_a = ops::swap_axes(input({size[1], kBatch}), 0, 1);
  const Value turned_b = ops::swap_axes(input({size[2], size[1]}), 0, 1);
  trial.fetches = {ops::matmul(a, b), ops::matmul(turned_a, b), ops::matmul(a, turned_b),
                   ops::matmul(turned_a, turned_b)};
  if (already_rounded) round_feeds(trial);
  return trial;
}

TEST(Matmul, MatchesTheReferenceInEveryLayout) {
  for (const Extents& size : sizes()) {
    const Trial trial = in_every_layout(size);
    const Outcome expected = trial.on_reference();
    for_each_instruction_set([&] {
      for (const int threads : {1, 3}) EXPECT_TRUE(trial.gives(expected, {threads}, 5e-5)) << to_string(size);
    });
  }
}

// Products of bfloat16 numbers are exact in float32, so only the rounding of the operands may show.
TEST(Matmul, InBFloat16RoundsItsOperandsAndNothingElse) {
  for (const Extents& size : sizes()) {
    const Trial rounded = in_every_layout(size, true);
    const Outcome expected = rounded.on_reference();
    EXPECT_TRUE(rounded.gives(expected, {.threads = 2, .make_backend = cpu::make_onednn_backend}, 5e-5));
    if (cpu::onednn::has_matrix_unit()) continue;  // where oneDNN chooses what to round
    const Trial trial = in_every_layout(size);
    for_each_instruction_set([&] {
      EXPECT_TRUE(trial.gives(expected, {.threads = 2, .make_backend = in_bfloat16}, 5e-5)) << to_string(size);
    });
  }
}

// The last is too deep for one block and too wide for one cell, so its sums wait in scratch memory.
TEST(Matmul, RoundsANarrowResultOnce) {
  if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN has no narrow results";
  std::vector<Extents> all = sizes();
  all.insert(all.end(), {{33, 6, 42}, {6, 33, 42}, {14, 1700, 40}});
  for (const Extents& size : all) {
    EXPECT_GE(expect_same_when_narrow(in_every_layout(size), 3), 4) << to_string(size);
  }
  for_each_instruction_set([] { EXPECT_EQ(expect_same_when_narrow(in_every_layout({8, 6, 106}), 1), 12); });
  EXPECT_EQ(expect_same_when_narrow(in_every_layout({2, 802, 1026}), 1), 12);
}

TEST(Matmul, ReadsStridedAndBroadcastStacksWhereTheyLie) {
  Trial trial(3, 0);
  const Value heads = ops::transpose(trial.input({kBatch, 9, 2, 12}), {0, 2, 1, 3});
  const Value scattered = ops::transpose(trial.input({12, 20, kBatch, 2}), {2, 3, 0, 1});
  const Value repeated = ops::broadcast(trial.input({1, 1, 12, 1}), {kBatch, 2, 12, 5});
  trial.fetches = {ops::matmul(heads, ops::swap_axes(heads, -1, -2)), ops::matmul(heads, scattered),
                   ops::matmul(ops::swap_axes(scattered, -1, -2), repeated)};
  const Outcome expected = trial.on_reference();
  for_each_instruction_set([&] { EXPECT_TRUE(trial.gives(expected, {2}, 1e-5)); });
  EXPECT_TRUE(trial.gives(expected, {.make_backend = in_bfloat16}, 0.2));
}

TEST(BFloat16, IsUsedWhereThereIsAMatrixUnit) {
  if (!cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "this CPU has no AMX";
  EXPECT_TRUE(cpu::has_bfloat16());
}

TEST(BFloat16, RoundsToTheNearestAndTiesToEven) {
  const auto rounded = [](float x) { return static_cast<float>(BFloat16(x)); };
  EXPECT_EQ(rounded(257), 256);
  EXPECT_EQ(rounded(259), 260);
  EXPECT_EQ(rounded(-257.01F), -258);
  EXPECT_EQ(rounded(INFINITY), INFINITY);
  EXPECT_TRUE(std::isnan(rounded(std::bit_cast<float>(0x7FFFFFFFU))));
}

}  // namespace
}  // namespace bivy::testing
