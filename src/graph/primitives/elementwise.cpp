// Ops on single elements. Their inputs have one shape: ops.h inserts the broadcasts.
#include <numbers>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;
using B = const Backward&;
using namespace ops;

Types same(const Draft& d) {
  for (size_t i = 1; i < d.node.inputs.size(); ++i) d.require(d.in(i) == d.in(0), "types and shapes must match");
  return {d.in(0)};
}

Types numbers(const Draft& d) {
  d.require(d.in(0).dtype != DType::Bool, "it needs numbers");
  return same(d);
}

Types floats(const Draft& d) {
  d.require(d.in(0).dtype == DType::Float32, "it needs float32");
  return same(d);
}

Types integers(const Draft& d) {
  d.require(is_integer(d.in(0).dtype), "it needs integers");
  return same(d);
}

Types comparison(const Draft& d) { return {{DType::Bool, same(d)[0].shape}}; }

Types converted(const Draft& d) { return {{d.node.get<DType>("dtype"), d.in(0).shape}}; }

// random(position, key) is base/random.h's random_float.
Types draw(const Draft& d) {
  d.require(d.in(0).dtype == DType::Int64, "positions and keys must be int64");
  return {{DType::Float32, same(d)[0].shape}};
}

Types choice(const Draft& d) {
  d.require(d.in(0).dtype == DType::Bool, "the condition must be bool");
  d.require(d.in(1) == d.in(2) && d.in(0).shape == d.in(1).shape, "types and shapes must match");
  return {d.in(1)};
}

Value pow_gradient(B b) {
  // The guards give 0, as PyTorch does, where the formulas give 0 times infinity.
  if (b.wanted == 0) return where(equal(b.x(1), 0), 0, b.dy * b.x(1) * pow(b.x(0), b.x(1) - 1));
  return where(equal(b.x(0), 0), 0, b.dy * b.y * log(b.x(0)));
}

// Of maximum and minimum. A tie shares the gradient.
Value winner_gradient(B b) {
  return where(equal(b.x(0), b.x(1)), b.dy * 0.5, where(equal(b.x(b.wanted), b.y), b.dy, 0));
}

}  // namespace

std::vector<Primitive> elementwise_primitives() {
  constexpr Form kEach = Form::Elementwise;
  return {
      {Op::Cast, "cast", kEach, 1, converted, [](B b) { return b.dy; }},
      {Op::StopGradient, "stop_gradient", kEach, 1, same},
      {Op::Neg, "neg", kEach, 1, numbers, [](B b) { return -b.dy; }},
      {Op::Abs, "abs", kEach, 1, numbers, [](B b) { return where(b.x() > 0, b.dy, where(b.x() < 0, -b.dy, 0)); }},
      // From the output, so that the input need not be kept.
      {Op::Relu, "relu", kEach, 1, floats, [](B b) { return where(b.y > 0, b.dy, 0); }},
      {Op::Floor, "floor", kEach, 1, floats},
      {Op::Exp, "exp", kEach, 1, floats, [](B b) { return b.dy * b.y; }},
      {Op::Log, "log", kEach, 1, floats, [](B b) { return b.dy / b.x(); }},
      {Op::Log1p, "log1p", kEach, 1, floats, [](B b) { return b.dy / (b.x() + 1); }},
      {Op::Sqrt, "sqrt", kEach, 1, floats, [](B b) { return b.dy / (b.y * 2); }},
      {Op::Tanh, "tanh", kEach, 1, floats, [](B b) { return b.dy * (1 - square(b.y)); }},
      {Op::Sigmoid, "sigmoid", kEach, 1, floats, [](B b) { return b.dy * b.y * (1 - b.y); }},
      {Op::Erf, "erf", kEach, 1, floats,
       [](B b) { return b.dy * exp(-square(b.x())) * (2 * std::numbers::inv_sqrtpi); }},
      {Op::Sin, "sin", kEach, 1, floats, [](B b) { return b.dy * cos(b.x()); }},
      {Op::Cos, "cos", kEach, 1, floats, [](B b) { return -b.dy * sin(b.x()); }},
      {Op::Atan, "atan", kEach, 1, floats, [](B b) { return b.dy / (square(b.x()) + 1); }},
      {Op::Add, "add", kEach, 2, numbers, [](B b) { return b.dy; }},
      {Op::Sub, "sub", kEach, 2, numbers, [](B b) { return b.wanted == 0 ? b.dy : -b.dy; }},
      {Op::Mul, "mul", kEach, 2, numbers, [](B b) { return b.dy * b.x(1 - b.wanted); }},
      {Op::Div, "div", kEach, 2, floats, [](B b) { return (b.wanted == 0 ? b.dy : -b.dy * b.y) / b.x(1); }},
      {Op::Quotient, "quotient", kEach, 2, integers},
      {Op::Pow, "pow", kEach, 2, floats, pow_gradient},
      {Op::Maximum, "maximum", kEach, 2, same, winner_gradient},
      {Op::Minimum, "minimum", kEach, 2, same, winner_gradient},
      {Op::Equal, "equal", kEach, 2, comparison},
      {Op::Less, "less", kEach, 2, comparison},
      {Op::LessEqual, "less_equal", kEach, 2, comparison},
      {Op::Random, "random", kEach, 2, draw},
      {Op::Select, "select", kEach, 3, choice,
       [](B b) { return b.wanted == 1 ? where(b.x(), b.dy, 0) : where(b.x(), 0, b.dy); }},
  };
}

}  // namespace bivy
