#include <array>

#include "cpu/onednn.h"
#include "exec/in_bfloat16.h"
#include "exec/instruction_sets.h"
#include "exec/random_graph.h"
#include "graph/gradient.h"

namespace bivy::testing {
namespace {

void fetch_with_gradients(Trial& trial, const Value& y, const Value& x, const Value& weight) {
  trial.fetches = {y};
  for (const Gradient& gradient : gradients(ops::sum(y * trial.input(y.shape(), DType::Float32, -1, 1)), {x, weight})) {
    trial.fetches.push_back(gradient.dense());
  }
}

// A convolution and its two gradients. The channel counts fall on both sides of the vectors' lengths.
Trial random_convolution(uint64_t seed) {
  constexpr std::array<int64_t, 6> kChannels = {1, 1, 3, 8, 16, 19};
  Trial trial(seed % 10 == 9 ? 0 : 1 + (seed % 4), seed);
  const auto channels = [&] { return kChannels.at(trial.pick(kChannels.size())); };
  const int64_t groups = trial.pick(2) == 0 ? 1 : channels();
  const auto in_a_group = [&] { return groups > 3 ? 1 + (trial.pick(3) / 2) : channels(); };
  Shape weight_shape = {groups * in_a_group(), in_a_group()};
  Shape shape = {kBatch};
  ops::Window window;
  const auto axes = static_cast<int64_t>(1 + (seed % 3));
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t kernel = 1 + trial.pick(axes == 3 ? 2 : 4);
    window.strides.push_back(1 + trial.pick(1 + trial.pick(3)));
    window.dilations.push_back(1 + trial.pick(1 + trial.pick(3)));
    window.before.push_back(trial.pick(1 + trial.pick(4)));
    window.after.push_back(trial.pick(1 + trial.pick(4)));
    const int64_t least = ((kernel - 1) * window.dilations[axis]) + 1 - window.before[axis] - window.after[axis];
    weight_shape.emplace_back(kernel);
    shape.emplace_back(std::max<int64_t>(least, 1) + trial.pick(12 / axes));
  }
  shape.push_back(weight_shape[1] * groups);

  const Value x = trial.input(shape, DType::Float32, -1, 1);
  const Value weight = trial.input(weight_shape, DType::Float32, -1, 1);
  fetch_with_gradients(trial, ops::convolution(x, weight, window, groups), x, weight);
  return trial;
}

TEST(RandomGraphs, ConvolutionsAndTheirGradientsMatchTheReference) {
  for (uint64_t seed = 0; seed < 3 * graph_count(); ++seed) {
    const Trial trial = random_convolution(seed);
    const Outcome expected = trial.on_reference();
    const std::string shapes = to_string(expected[1].shape) + " with " + to_string(expected[2].shape);
    for (const Setting& setting : {Setting{}, {.threads = 3}, {.workers = trial.batch > 0 ? 3 : 1}}) {
      EXPECT_TRUE(trial.gives(expected, setting, 2e-4)) << "seed " << seed << ": " << shapes;
    }
  }
}

// Products of bfloat16 numbers are exact in float32, so with such operands the precision must not show.
TEST(RandomGraphs, ConvolutionsInBFloat16RoundNothingButTheirOperands) {
  for (uint64_t seed = 0; seed < 3 * graph_count(); ++seed) {
    Trial trial = random_convolution(seed);
    round_feeds(trial);
    const Outcome expected = trial.on_reference();
    EXPECT_TRUE(trial.gives(expected, {.threads = 3, .make_backend = in_bfloat16}, 2e-4)) << "seed " << seed;
    EXPECT_TRUE(trial.gives(expected, {.make_backend = cpu::make_onednn_backend}, 2e-4)) << "seed " << seed;
  }
}

TEST(RandomGraphs, ConvolutionsTakeAndGiveNarrowImages) {
  if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN has no narrow images";
  int tried = 0;
  for (uint64_t seed = 0; seed < 3 * graph_count(); ++seed) {
    SCOPED_TRACE(seed);
    tried += expect_same_when_narrow(random_convolution(seed), 3);
  }
  EXPECT_GT(tried, 0);
}

// Enough positions for several blocks, the last of them short, and for several threads.
TEST(Convolution, LongInputsMatchTheReference) {
  for (const Extents& weight : std::vector<Extents>{{16, 16, 3}, {600, 2, 1}, {12, 1, 4}}) {
    Trial trial(3, 0);
    const int64_t groups = weight[1] == 1 ? weight[0] : 1;
    const Value x = trial.input({kBatch, weight[0] == 600 ? 181 : 1401, weight[1] * groups}, DType::Float32, -1, 1);
    const Value w = trial.input(shape_of(weight), DType::Float32, -1, 1);
    const Value y = ops::convolution(x, w, {.strides = {2}, .dilations = {2}, .before = {2}}, groups);
    trial.fetches = {y};
    for (const Gradient& gradient : gradients(ops::sum(ops::sin(y)), {x, w})) trial.fetches.push_back(gradient.dense());
    EXPECT_TRUE(trial.gives(trial.on_reference(), {.threads = 3}, 5e-4)) << to_string(weight);
  }
}

struct Square {
  int64_t rows, height, width, channels, outputs, before, after;
  int64_t taps = 3;
  int64_t stride = 1;
  int64_t groups = 1;
};

Trial trial_of(const Square& c) {
  Trial trial(c.rows, 0);
  const Value x = trial.input({kBatch, c.height, c.width, c.channels}, DType::Float32, -1, 1);
  const Value w = trial.input({c.outputs, c.channels / c.groups, c.taps, c.taps}, DType::Float32, -1, 1);
  const ops::Window window = {
      .strides = {c.stride, c.stride}, .before = {c.before, c.before}, .after = {c.after, c.after}};
  fetch_with_gradients(trial, ops::convolution(x, w, window, c.groups), x, w);
  return trial;
}

void expect_as_the_reference(const std::vector<Square>& cases, double tolerance) {
  for (const Square& c : cases) {
    const Trial trial = trial_of(c);
    const Outcome expected = trial.on_reference();
    for_each_instruction_set([&] {
      for (const int threads : {1, 3}) {
        EXPECT_TRUE(trial.gives(expected, {threads}, tolerance)) << "case " << &c - cases.data();
      }
    });
  }
}

// Each has tiles enough for Winograd's method.
TEST(Convolution, ThreeByThreeKernelsMatchTheReference) {
  expect_as_the_reference({{9, 7, 8, 16, 19, 1, 1}, {2, 18, 17, 17, 16, 0, 0}, {35, 2, 3, 16, 16, 3, 0}}, 2e-4);
}

TEST(Convolution, FiveByFiveKernelsMatchTheReference) {
  expect_as_the_reference({{3, 7, 8, 16, 19, 2, 2, 5}, {2, 13, 12, 17, 16, 0, 0, 5}, {17, 2, 3, 16, 16, 5, 1, 5}},
                          2e-4);
}

// Winograd then goes through the weight in slabs, the last of them short.
TEST(Convolution, WeightsThatOutweighTheirTilesMatchTheReference) {
  expect_as_the_reference({{33, 3, 3, 112, 160, 1, 1}, {33, 2, 2, 112, 160, 2, 2, 5}}, 1e-3);
}

// Channels in blocks of every size, lines of several stretches, and taps that meet no pixel.
TEST(Convolution, DepthwiseKernelsMatchTheReference) {
  expect_as_the_reference(
      {{3, 4, 50, 87, 87, 3, 3, 7, 1, 87}, {2, 5, 41, 263, 263, 1, 0, 3, 2, 263}, {4, 1, 2, 5, 5, 4, 4, 9, 1, 5}},
      2e-4);
}

// They go by tap. In the first, eight taps of nine never meet a pixel.
TEST(Convolution, ImagesThatAreMostlyPaddingMatchTheReference) {
  expect_as_the_reference({{5, 1, 1, 40, 33, 1, 1},
                           {7, 2, 2, 100, 75, 1, 1},
                           {3, 2, 3, 48, 130, 1, 1, 3, 2},
                           {300, 2, 1, 17, 9, 2, 2, 5},
                           {4, 2, 2, 64, 48, 4, 4, 9, 1, 2}},
                          2e-4);
}

// With an image left over from the pairs; strided, into several panels; by tap; in groups; with one tap, two ways.
TEST(Convolution, InBFloat16RoundsItsOperands) {
  if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN chooses what to round";
  const std::vector<Square> cases = {{3, 6, 5, 10, 22, 2, 2, 5},      {2, 9, 9, 70, 110, 1, 0, 3, 2},
                                     {5, 2, 2, 66, 40, 1, 1},         {4, 5, 5, 32, 36, 1, 1, 3, 1, 2},
                                     {3, 5, 5, 128, 130, 0, 0, 1, 2}, {2, 3, 3, 70, 80, 0, 0, 1}};
  for (const Square& c : cases) {
    Trial rounded = trial_of(c);
    round_feeds(rounded);
    const Outcome expected = rounded.on_reference();
    const Trial trial = trial_of(c);
    for_each_instruction_set([&] {
      for (const int threads : {1, 3}) {
        EXPECT_TRUE(trial.gives(expected, {.threads = threads, .make_backend = in_bfloat16}, 2e-4))
            << "case " << &c - cases.data();
      }
    });
  }
}

// Winograd's method, of both sides and with a large weight; windows in bfloat16 and in floats, padded, in place and by
// tap; a lone image, shared by its rows and by its columns; and one tap, with an odd number of pixels.
TEST(Convolution, EveryMethodTakesAndGivesNarrowImages) {
  if (cpu::onednn::has_matrix_unit()) GTEST_SKIP() << "oneDNN has no narrow images";
  const std::vector<Square> cases = {
      {9, 7, 8, 16, 18, 1, 1},        {3, 12, 12, 18, 16, 2, 2, 5},    {33, 4, 4, 112, 160, 1, 1},
      {3, 9, 9, 70, 110, 1, 0, 3, 2}, {3, 9, 9, 70, 110, 0, 0, 3, 2},  {3, 9, 9, 2, 6, 1, 1},
      {5, 2, 2, 66, 40, 1, 1},        {1, 21, 21, 34, 38, 1, 1, 3, 2}, {1, 2, 2, 200, 202, 1, 1},
      {3, 3, 3, 70, 80, 0, 0, 1},     {3, 3, 3, 6, 4, 0, 0, 1}};
  for (const Square& c : cases) {
    EXPECT_GE(expect_same_when_narrow(trial_of(c), 3), 6) << "case " << &c - cases.data();
  }
  // Under the sanitizers, those would take many minutes in the older instruction sets.
  for (const Square& c :
       std::vector<Square>{{2, 16, 16, 16, 16, 1, 1}, {3, 3, 3, 2, 6, 1, 1}, {3, 3, 3, 10, 22, 2, 2, 5}}) {
    for_each_instruction_set([&] { EXPECT_GE(expect_same_when_narrow(trial_of(c), 1), 6); });
  }
}

// Threads share out a large weight's gradient by its rows, and a lone image by its pixels.
TEST(Convolution, LargeWeightsMatchTheReference) {
  for (const int64_t taps : {1, 5}) {
    Trial trial(1, 0);
    const Value x = trial.input({kBatch, 7, 130}, DType::Float32, -1, 1);
    const Value w = trial.input({103, 130, taps}, DType::Float32, -1, 1);
    fetch_with_gradients(trial, ops::convolution(x, w, {}), x, w);
    EXPECT_TRUE(trial.gives(trial.on_reference(), {.threads = 3}, 1e-4)) << taps;
  }
}

TEST(Convolution, GivesWhatItDoesByHand) {
  Trial trial(1, 0);
  const Value x = trial.graph.constant(Tensor::of<float>({1, 4, 1}, {1, 2, 3, 4}));
  const Value weight = trial.graph.constant(Tensor::of<float>({2, 1, 2}, {1, 10, -1, 0}));
  trial.fetches = {ops::convolution(x, weight, {.strides = {2}, .dilations = {2}, .before = {1}, .after = {0}})};
  const Tensor expected = Tensor::of<float>({1, 2, 2}, {20, 0, 42, -2});
  EXPECT_EQ(trial.on_reference()[0].value, expected);
  EXPECT_EQ(trial.on_cpu({})[0][0].value, expected);
}

}  // namespace
}  // namespace bivy::testing
