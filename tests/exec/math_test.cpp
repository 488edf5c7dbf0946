#include <bit>
#include <cmath>

#include "exec/instruction_sets.h"

namespace bivy::testing {
namespace {

// At every 100,003rd float, wherever the true result is well within the normal numbers.
double worst_relative_error(Op op, double (*exact)(double)) {
  std::vector<float> x;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 100'003)
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  std::vector<float> y(x.size());
  const cpu::Tile operand{x.data()};
  cpu::tile_function(op, DType::Float32, DType::Float32)(y.data(), &operand, x.size());
  double worst = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double wanted = exact(x[i]);
    if (std::isnan(wanted) != std::isnan(y[i])) return INFINITY;
    if (std::abs(wanted) > 1e-37 && std::abs(wanted) < 3e38) worst = std::max(worst, std::abs((y[i] / wanted) - 1));
  }
  return worst;
}

TEST(Math, IsWithinAFewUnitsInTheLastPlace) {
  for_each_instruction_set([] {
    EXPECT_LT(worst_relative_error(Op::Exp, [](double x) { return std::exp(x); }), 2e-7);
    EXPECT_LT(worst_relative_error(Op::Log, [](double x) { return std::log(x); }), 3e-7);
    EXPECT_LT(worst_relative_error(Op::Log1p, [](double x) { return std::log1p(x); }), 4e-7);
    EXPECT_LT(worst_relative_error(Op::Tanh, [](double x) { return std::tanh(x); }), 4e-7);
    EXPECT_LT(worst_relative_error(Op::Erf, [](double x) { return std::erf(x); }), 4e-7);
    EXPECT_LT(worst_relative_error(Op::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }), 4e-7);
  });
}

// GELU multiplies what is left over by its input, however large.
TEST(Math, ErfAndTanhReachExactlyOne) {
  for_each_instruction_set([] {
    for (const Op op : {Op::Erf, Op::Tanh}) {
      std::vector<float> x = {10, -10, 1e30F, -INFINITY};
      const cpu::Tile operand{x.data()};
      cpu::tile_function(op, DType::Float32, DType::Float32)(x.data(), &operand, x.size());
      EXPECT_EQ(x, (std::vector<float>{1, -1, 1, -1}));
    }
  });
}

}  // namespace
}  // namespace bivy::testing
