// Highway's functions, made right outside the ranges that it promises: for infinities, NaN and arguments too large.
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(BIVY_CPU_TILE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BIVY_CPU_TILE_MATH_INL_H
#undef BIVY_CPU_TILE_MATH_INL_H
#else
#define BIVY_CPU_TILE_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <initializer_list>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;

HWY_INLINE Floats all(float value) { return hn::Set(FloatTag(), value); }

HWY_INLINE Floats keeping_nan(Floats x, Floats y) { return hn::IfThenElse(hn::IsNaN(x), x, y); }

HWY_INLINE Floats exp(Floats x) { return keeping_nan(x, hn::Exp(FloatTag(), hn::Min(hn::Max(x, all(-104)), all(89)))); }

HWY_INLINE Floats log(Floats x) {
  const Floats infinity = hn::Inf(FloatTag());
  const Floats positive = hn::IfThenElse(hn::Eq(x, infinity), x, hn::Log(FloatTag(), x));
  return hn::IfThenElse(hn::Gt(x, all(0)), positive,
                        hn::IfThenElse(hn::Eq(x, all(0)), hn::Neg(infinity), hn::NaN(FloatTag())));
}

// log(u) * x / (u - 1) undoes the rounding in u = 1 + x.
HWY_INLINE Floats log1p(Floats x) {
  const Floats u = hn::Add(x, all(1));
  const auto is_x = hn::Or(hn::Eq(u, all(1)), hn::Eq(u, hn::Inf(FloatTag())));
  return hn::IfThenElse(is_x, x, hn::Mul(log(u), hn::Div(x, hn::Sub(u, all(1)))));
}

HWY_INLINE Floats tanh(Floats x) { return keeping_nan(x, hn::Tanh(FloatTag(), x)); }

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(all(1), hn::Add(all(1), exp(hn::Neg(x)))); }

HWY_INLINE Floats polynomial(Floats x, std::initializer_list<float> highest_first) {
  Floats sum = all(0);
  for (const float coefficient : highest_first) sum = hn::MulAdd(sum, x, all(coefficient));
  return sum;
}

// Near zero, the Taylor series. Elsewhere, Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
HWY_INLINE Floats erf(Floats x) {
  const Floats square = hn::Mul(x, x);
  const Floats series = polynomial(square, {-1.F / 1320, 1.F / 216, -1.F / 42, 1.F / 10, -1.F / 3, 1});
  const Floats near = hn::Mul(hn::Mul(x, all(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  const Floats t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.3275911F), all(1)));
  const Floats tail = polynomial(t, {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0});
  const Floats far = hn::CopySign(hn::NegMulAdd(tail, exp(hn::Neg(square)), all(1)), x);
  return keeping_nan(x, hn::IfThenElse(hn::Lt(square, all(0.25F)), near, far));
}

}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
