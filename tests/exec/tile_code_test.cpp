#include "cpu/tile_code.h"

#include <bit>
#include <cmath>
#include <random>

#include "cpu/kernels.h"
#include "exec/instruction_sets.h"

namespace bivy::testing {
namespace {

using Floats = std::vector<float>;

// Two whole tiles, a shorter one, and a rest that the code cannot take.
constexpr int64_t kLoopRows = 71;
constexpr int64_t kLoopColumns = 32;
constexpr int64_t kLoopLength = kLoopRows * kLoopColumns;

/// A loop of random ops, with what they give when each runs by itself.
class RandomLoop {
 public:
  explicit RandomLoop(unsigned seed) : random_(seed) {
    for (int inputs = 1 + pick(9); inputs > 0; --inputs) add_input();
    for (int ops = 1 + pick(pick(2) == 0 ? 6 : 70); ops > 0; --ops) add_instruction();
    for (int value = static_cast<int>(step.inputs.size()); value < std::ssize(values_); ++value) {
      if (rounds(value) || !is_read_[value] || pick(8) == 0) add_output(value);
    }
    if (pick(2) == 0) add_maxima(pick(pick(2) == 0 ? step.inputs.size() : values_.size()));
  }

  ::testing::AssertionResult runs_as_its_ops_would() {
    ThreadPool pool(1);
    const std::unique_ptr<Kernel> kernel = cpu::loop_kernel(step, pool);
    const std::shared_ptr<std::byte> scratch = allocate_aligned(kernel->scratch_bytes());
    std::vector<std::byte*> buffers;
    buffers.reserve(memory_.size());
    for (Floats& buffer : memory_) buffers.push_back(reinterpret_cast<std::byte*>(buffer.data()));
    kernel->run({buffers, {}, scratch.get()});
    for (size_t output = 0; output < step.outputs.size(); ++output) {
      const View& view = step.outputs[output];
      const Loop::Result& result = loop().results[output];
      Floats got = view.narrow ? through(cpu::widening_function(), memory_[view.buffer]) : memory_[view.buffer];
      got.resize(view.size());
      const Floats wanted = result.reduction ? maxima_of(values_[result.value]) : values_[result.value];
      const auto same = [&](float a, float b) {
        if (result.reduction && a == b) return true;  // either zero may be the greater
        return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
      };
      if (const auto [a, b] = std::ranges::mismatch(got, wanted, same); a != got.end()) {
        return ::testing::AssertionFailure()
               << "output " << output << " has " << *a << " for " << *b << " at " << a - got.begin();
      }
    }
    return ::testing::AssertionSuccess();
  }

  Step step;

 private:
  Loop& loop() { return std::get<Loop>(step.work); }
  bool rounds(int value) { return loop().body[value - step.inputs.size()].rounds; }
  int pick(size_t bound) { return static_cast<int>(random_() % bound); }

  static Floats through(cpu::TileFunction function, Floats from) {
    Floats to(kLoopLength);
    const cpu::Tile operand{from.data()};
    function(to.data(), &operand, kLoopLength);
    return to;
  }

  static Floats rounded(const Floats& wide) {
    return through(cpu::widening_function(), through(cpu::narrowing_function(), wide));
  }

  static Floats maxima_of(const Floats& lanes) {
    Floats maxima(kLoopColumns, -INFINITY);
    for (int64_t i = 0; i < kLoopLength; ++i) {
      float& greatest = maxima[i % kLoopColumns];
      if (lanes[i] > greatest || std::isnan(lanes[i])) greatest = lanes[i];
    }
    return maxima;
  }

  float number() {
    constexpr std::array kEdges = {0.F, -0.F, 1.F, -1.F, 1e-40F, 3e38F, -88.F, INFINITY, -INFINITY, NAN};
    return pick(edges_one_in_) == 0 ? kEdges.at(pick(kEdges.size())) : static_cast<float>(pick(8000) - 3000) / 1000;
  }

  View add_buffer(const Extents& strides, bool narrow) {
    memory_.emplace_back(kLoopLength);
    return {.buffer = static_cast<int>(memory_.size()) - 1,
            .shape = {kLoopRows, kLoopColumns},
            .strides = strides,
            .narrow = narrow};
  }

  void add_input() {
    const std::array<Extents, 5> layouts = {{{kLoopColumns, 1}, {kLoopColumns, 1}, {0, 0}, {0, 1}, {1, 0}}};
    const View view = step.inputs.emplace_back(add_buffer(layouts.at(pick(layouts.size())), pick(3) == 0));
    Floats numbers(kLoopLength);
    std::ranges::generate(numbers, [&] { return number(); });
    memory_.back() = view.narrow ? through(cpu::narrowing_function(), numbers) : numbers;
    if (view.narrow) numbers = rounded(numbers);
    Floats& lanes = values_.emplace_back();
    for (int64_t i = 0; i < kLoopLength; ++i) {
      lanes.push_back(numbers[(i / kLoopColumns * view.strides[0]) + (i % kLoopColumns * view.strides[1])]);
    }
    is_read_.push_back(false);
  }

  // Floor has no machine code, and so ends a stage.
  void add_instruction() {
    constexpr std::array kUnary = {Op::Neg,   Op::Abs,  Op::Relu,    Op::Sqrt, Op::Exp,   Op::Log,
                                   Op::Log1p, Op::Tanh, Op::Sigmoid, Op::Erf,  Op::Floor, Op::StopGradient};
    constexpr std::array kBinary = {Op::Add, Op::Add,     Op::Sub,     Op::Sub,   Op::Mul,  Op::Mul,
                                    Op::Div, Op::Maximum, Op::Minimum, Op::Equal, Op::Less, Op::LessEqual};
    const int count = std::array{1, 1, 2, 2, 2, 2, 3}.at(pick(7));
    const Op op = count == 3 ? Op::Select : (count == 1 ? kUnary : kBinary).at(pick(kUnary.size()));
    Loop::Instruction instruction{.op = op, .dtype = DType::Float32, .rounds = pick(8) == 0 && !compares(op)};
    std::vector<cpu::Tile> operands;
    for (int i = 0; i < count; ++i) {
      const int value = pick(2) == 0 ? static_cast<int>(values_.size()) - 1 : pick(values_.size());
      instruction.operands.push_back(value);
      operands.push_back({values_[value].data()});
      is_read_[value] = true;
    }
    Floats lanes(kLoopLength);
    {
      const cpu::FlushSubnormals flush;
      cpu::tile_function(op, DType::Float32, DType::Float32)(lanes.data(), operands.data(), kLoopLength);
    }
    values_.push_back(instruction.rounds ? rounded(lanes) : lanes);
    is_read_.push_back(false);
    loop().body.push_back(instruction);
  }

  static bool compares(Op op) { return op == Op::Equal || op == Op::Less || op == Op::LessEqual; }

  // Where it can, it replaces an input.
  void add_output(int value) {
    const View own = add_buffer({kLoopColumns, 1}, rounds(value));
    const View& input = step.inputs[pick(step.inputs.size())];
    const bool replaces = input.dense() && input.narrow == own.narrow && std::ranges::count(step.outputs, input) == 0;
    step.outputs.push_back(replaces ? input : own);
    loop().results.push_back({value, std::nullopt});
  }

  // A fold has no machine code, and must still see an input that an output replaces.
  void add_maxima(int value) {
    step.outputs.push_back({.buffer = add_buffer({}, false).buffer, .shape = {kLoopColumns}, .strides = {1}});
    loop().results.push_back({value, Op::Max, kLoopRows, kLoopColumns});
  }

  std::mt19937 random_;
  // Where they are common, every maximum is NaN.
  int edges_one_in_ = pick(2) == 0 ? 16 : 2000;
  std::vector<Floats> memory_;
  std::vector<Floats> values_;
  std::vector<bool> is_read_;
};

TEST(TileCode, GivesTheBitsOfEachOpByItself) {
  for_each_instruction_set([] {
    for (unsigned seed = 0; seed < 200; ++seed)
      ASSERT_TRUE(RandomLoop(seed).runs_as_its_ops_would()) << "seed " << seed;
  });
}

TEST(TileCode, TakesAWholeChainInOneStage) {
  if ((hwy::SupportedTargets() & HWY_AVX2) == 0) GTEST_SKIP() << "only AVX2 and AVX-512 have machine code";
  const View x{.buffer = 0, .shape = {kLoopLength}, .strides = {1}};
  const View y{.buffer = 1, .shape = {kLoopLength}, .strides = {1}};
  const Loop chain{.body = {{Op::Exp, DType::Float32, {0}},
                            {Op::Log1p, DType::Float32, {1}},
                            {Op::Tanh, DType::Float32, {2}},
                            {Op::Mul, DType::Float32, {0, 3}}},
                   .results = {{4, std::nullopt}}};
  const Step step{chain, {x}, {y}};
  const cpu::TileProgram program(step);
  const cpu::TileCode code(program);
  ASSERT_EQ(code.stages().size(), 1U);
  EXPECT_EQ(code.stages()[0].first, 0U);
  EXPECT_EQ(code.stages()[0].end, program.actions.size());
}

}  // namespace
}  // namespace bivy::testing
