#include <cmath>
#include <numbers>

#include "nn/activations.h"
#include "nn/arrays.h"
#include "onnx/call.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

template <Value (*Function)(const Value&)>
Results unary(C c) {
  return Function(c.in());
}

template <Value (*Function)(const Operand&, const Operand&)>
Results binary(C c) {
  return Function(c.in(0), c.in(1));
}

template <Value (*Function)(const Operand&, const Operand&)>
Value fold(C c) {
  Value result = c.in(0);
  for (size_t input = 1; input < c.items().size(); ++input) result = Function(result, c.in(input));
  return result;
}

Value hyperbolic_cosine(const Value& x) { return exp(x - std::numbers::ln2) + exp(-x - std::numbers::ln2); }

// Written so that nothing cancels near 0, and nothing overflows far from it.
Value inverse_sinh(const Value& x) {
  const Value side = where(x < 0, -1, 1);
  const Value size = x * side;
  const Value small = minimum(size, 1e9);
  const Value near = log1p(small + square(small) / (1 + sqrt(1 + square(small))));
  return side * where(size < 1e9, near, log(maximum(size, 1e9)) + std::numbers::ln2);
}

// By squaring. Past 63 only the parity matters: the base is -1, 0 or 1, or else the power overflows.
Value integer_power(const Value& base, const Value& exponent) {
  const auto is_odd = [](const Value& n) { return not_equal(quotient(n, 2) * 2, n); };
  Value left = minimum(abs(exponent), cast(is_odd(exponent), exponent.dtype()) + 62);
  Value factor = base;
  Value power = base.graph().scalar(1, base.dtype());
  for (int bit = 0; bit < 6; ++bit) {
    power = where(is_odd(left), power * factor, power);
    factor = factor * factor;
    left = quotient(left, 2);
  }
  return where(logical_and(exponent < 0, not_equal(abs(base), 1)), 0, power);
}

Results power(C c) {
  const Value& base = c.in(0);
  const Value& exponent = c.in(1);
  if (const std::optional<double> small = c.try_number(1); exponent.rank() <= base.rank()) {
    if (small == 2) return square(base);
    if (small == 3) return square(base) * base;
  }
  const Value inexact = pow(to_float(base), to_float(exponent));
  if (base.dtype() == DType::Float32) return inexact;
  const Value whole = cast(exponent, DType::Int64);
  return where(equal(cast(whole, exponent.dtype()), exponent), integer_power(base, whole), cast(inexact, base.dtype()));
}

// Where the bounds cross, the upper one wins.
Results clip(C c) {
  Value x = c.in();
  const auto bound = [&](size_t input, const char* name) -> std::optional<Value> {
    if (c.has(input)) return c.in(input);
    return c.given(name) ? std::optional(c.graph().scalar(c.real(name))) : std::nullopt;
  };
  if (const std::optional<Value> low = bound(1, "min")) x = where(x < *low, *low, x);
  if (const std::optional<Value> high = bound(2, "max")) x = where(x > *high, *high, x);
  return x;
}

Results cast_to(const Value& x, Element element) { return {Item(cast(x, require_stored(element)), element)}; }

Results is_infinite(C c) {
  const auto is = [&](const char* side, double infinity) {
    return logical_and(equal(c.in(), infinity), c.graph().scalar(c.flag(side) ? 1 : 0, DType::Bool));
  };
  return logical_or(is("detect_negative", -INFINITY), is("detect_positive", INFINITY));
}

Value by_column(C c, const char* name, double otherwise) {
  return c.given(name) ? floats(c.graph(), c.reals(name)) : c.graph().scalar(otherwise);
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", unary<abs>},
    {"Acos", [](C c) -> Results { return 2 * atan(sqrt((1 - c.in()) / (1 + c.in()))); }},
    {"Acosh", [](C c) -> Results { return log1p((c.in() - 1) + sqrt(c.in() - 1) * sqrt(c.in() + 1)); }},
    {"Add", binary<operator+ >},
    {"And", [](C c) -> Results { return logical_and(c.in(0), c.in(1)); }},
    {"Asin", [](C c) -> Results { return 2 * atan(c.in() / (1 + sqrt((1 - c.in()) * (1 + c.in())))); }},
    {"Asinh", unary<inverse_sinh>},
    {"Atan", unary<atan>},
    {"Atanh", [](C c) -> Results { return 0.5 * (log1p(c.in()) - log1p(-c.in())); }},
    {"BlackmanWindow"},
    {"Cast", [](C c) { return cast_to(c.in(), c.element("to")); }},
    {"CastLike", [](C c) { return cast_to(c.in(), c.items()[1].element); }},
    {"Ceil", unary<ceil>},
    {"Celu", [](C c) -> Results { return nn::elu(c.in() / c.real("alpha")) * c.real("alpha"); }},
    {"Clip", clip},
    {"Cos", unary<cos>},
    {"Cosh", unary<hyperbolic_cosine>},
    {"Div", [](C c) -> Results { return is_integer(c.in().dtype()) ? quotient(c.in(0), c.in(1)) : c.in(0) / c.in(1); }},
    {"Elu", [](C c) -> Results { return nn::elu(c.in(), c.real("alpha")); }},
    {"Equal", binary<equal>},
    {"Erf", unary<erf>},
    {"Exp", unary<exp>},
    {"Floor", unary<floor>},
    {"Gelu",
     [](C c) -> Results {
       return (c.choice("approximate", {"none", "tanh"}) == 0 ? nn::gelu : nn::gelu_tanh)(c.in());
     }},
    {"Greater", [](C c) -> Results { return c.in(0) > c.in(1); }},
    {"GreaterOrEqual", [](C c) -> Results { return c.in(0) >= c.in(1); }},
    {"HammingWindow"},
    {"HannWindow"},
    {"HardSigmoid", [](C c) -> Results { return nn::hard_sigmoid(c.in(), c.real("alpha"), c.real("beta")); }},
    {"HardSwish", unary<nn::hard_swish>},
    {"IsInf", is_infinite},
    {"IsNaN", unary<is_nan>},
    {"LeakyRelu", [](C c) -> Results { return nn::leaky_relu(c.in(), c.real("alpha")); }},
    {"Less", [](C c) -> Results { return c.in(0) < c.in(1); }},
    {"LessOrEqual", [](C c) -> Results { return c.in(0) <= c.in(1); }},
    {"Log", unary<log>},
    {"Max", [](C c) -> Results { return fold<maximum>(c); }},
    {"Mean", [](C c) -> Results { return fold<operator+ >(c) / static_cast<double>(c.items().size()); }},
    {"Min", [](C c) -> Results { return fold<minimum>(c); }},
    {"Mish", unary<nn::mish>},
    {"Mod", [](C c) -> Results { return c.flag("fmod") ? fmod(c.in(0), c.in(1)) : remainder(c.in(0), c.in(1)); }},
    {"Mul", binary<operator*>},
    {"Neg", [](C c) -> Results { return -c.in(); }},
    {"Not", unary<logical_not>},
    {"Or", [](C c) -> Results { return logical_or(c.in(0), c.in(1)); }},
    {"PRelu", [](C c) -> Results { return where(c.in() > 0, c.in(), c.in() * c.in(1)); }},
    {"Pow", power},
    {"Reciprocal", [](C c) -> Results { return 1 / c.in(); }},
    {"Relu", [](C c) -> Results { return is_integer(c.in().dtype()) ? maximum(c.in(), 0) : relu(c.in()); }},
    {"Round", unary<round>},
    {"Selu", [](C c) -> Results { return nn::elu(c.in(), c.real("alpha")) * c.real("gamma"); }},
    {"Shrink"},
    {"Sigmoid", unary<sigmoid>},
    {"Sign", [](C c) -> Results { return where(equal(c.in(), c.in()), sign(c.in()), c.in()); }},
    {"Sin", unary<sin>},
    {"Sinh", [](C c) -> Results { return tanh(c.in()) * hyperbolic_cosine(c.in()); }},
    {"Softplus", unary<nn::softplus>},
    {"Softsign", unary<nn::softsign>},
    {"Sqrt", unary<sqrt>},
    {"Sub", [](C c) -> Results { return c.in(0) - c.in(1); }},
    {"Sum", [](C c) -> Results { return fold<operator+ >(c); }},
    {"Swish"},
    {"Tan", [](C c) -> Results { return sin(c.in()) / cos(c.in()); }},
    {"Tanh", unary<tanh>},
    {"ThresholdedRelu"},
    {"Where", [](C c) -> Results { return where(c.in(0), c.in(1), c.in(2)); }},
    {"Xor", binary<not_equal>},
    {"ai.onnx.ml.Binarizer",
     [](C c) -> Results { return cast(to_float(c.in()) > c.real("threshold"), c.in().dtype()); }},
    {"ai.onnx.ml.Scaler",
     [](C c) -> Results {
       return {Item((to_float(c.in()) - by_column(c, "offset", 0)) * by_column(c, "scale", 1), Element::Float32)};
     }},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kElementwiseOperators; }

}  // namespace bivy::onnx
