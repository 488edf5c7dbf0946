// The functions that activations and losses spend their time in, in half the instructions of Highway's own, and right
// for infinities and NaN too. The coefficients are minimax fits, and the results are within 4e-7 of themselves.
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(BIVY_CPU_TILE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BIVY_CPU_TILE_MATH_INL_H
#undef BIVY_CPU_TILE_MATH_INL_H
#else
#define BIVY_CPU_TILE_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using BitsTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;

// The first has so few bits that its multiples are exact.
inline constexpr float kLn2Start = 0x1.63p-1F;  // NOLINT(modernize-use-std-numbers)
inline constexpr float kLn2Rest = std::numbers::ln2 - kLn2Start;

HWY_INLINE Floats all(float value) { return hn::Set(FloatTag(), value); }

HWY_INLINE Floats keeping_nan(Floats x, Floats y) { return hn::IfThenElse(hn::IsNaN(x), x, y); }

// Not Ne(x, x), which is false for NaN with AVX. This also serves integers.
template <typename V>
HWY_INLINE auto is_nan(V x) {
  return hn::Not(hn::Eq(x, x));
}

// The instructions' own maximum loses NaN, and a diverged run must show.
template <typename V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), is_nan(a)), a, b);
}

// x86's minimum and maximum give their second operand when it is NaN.
HWY_INLINE Floats clamped(Floats x, float low, float high) {
  const Floats within = hn::Min(all(high), hn::Max(all(low), x));
  return HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128 ? within : keeping_nan(x, within);
}

template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = all(highest);
  ((sum = hn::MulAdd(sum, x, all(rest))), ...);
  return sum;
}

// e^x = 2^(n - 1) * 2e^r. Adding kRounder leaves n + 126 in the low bits, which is 2^(n - 1)'s exponent field.
HWY_INLINE Floats exp(Floats given) {
  constexpr float kRounder = 0x1.8p23F + 126;
  const Floats x = clamped(given, -87.5F, 89);
  const Floats rounded = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kRounder));
  const Floats n = hn::Sub(rounded, all(kRounder));
  const Floats r = hn::NegMulAdd(n, all(kLn2Rest), hn::NegMulAdd(n, all(kLn2Start), x));
  const Floats twice = polynomial(r, 0.00276292209F, 0.0167374313F, 0.083336778F, 0.333330423F, 0.999999881F, 2.F, 2.F);
  return hn::Mul(twice, hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::BitCast(BitsTag(), rounded))));
}

// x = 2^n * (1 + f), with 1 + f between the roots of a half and of two. For normal, positive numbers.
HWY_INLINE Floats plain_log(Floats x) {
  const auto bits = hn::BitCast(BitsTag(), x);
  const auto n = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(BitsTag(), all(1 / std::numbers::sqrt2_v<float>))));
  const Floats f = hn::Sub(hn::BitCast(FloatTag(), hn::Sub(bits, hn::ShiftLeft<23>(n))), all(1));
  const Floats ratio = polynomial(f, 0.0873481706F, -0.143075138F, 0.149179786F, -0.1657051F, 0.199620724F,
                                  -0.250017554F, 0.333339512F, -0.499999911F, 1.F);
  return hn::MulAdd(hn::ConvertTo(FloatTag(), n), all(std::numbers::ln2_v<float>), hn::Mul(f, ratio));
}

HWY_INLINE bool all_plain(Floats x) {
  return hn::AllTrue(FloatTag(), hn::And(hn::Ge(x, all(0x1p-126F)), hn::Lt(x, hn::Inf(FloatTag()))));
}

// Its plain lanes come out as they would alone.
inline HWY_NOINLINE Floats any_log(Floats x) {
  const Floats infinity = hn::Inf(FloatTag());
  const Floats tiny = hn::Sub(plain_log(hn::Mul(x, all(0x1p32F))), all(32 * std::numbers::ln2_v<float>));
  const Floats finite = hn::IfThenElse(hn::Lt(x, all(0x1p-126F)), tiny, plain_log(x));
  return hn::IfThenElse(hn::Gt(x, all(0)), hn::IfThenElse(hn::Eq(x, infinity), x, finite),
                        hn::IfThenElse(hn::Eq(x, all(0)), hn::Neg(infinity), hn::NaN(FloatTag())));
}

HWY_INLINE Floats log(Floats x) { return HWY_LIKELY(all_plain(x)) ? plain_log(x) : any_log(x); }

// The second term undoes the rounding in u = 1 + x.
HWY_INLINE Floats log1p(Floats x) {
  const Floats u = hn::Add(x, all(1));
  const Floats lost = hn::Div(hn::Sub(x, hn::Sub(u, all(1))), u);
  if (HWY_LIKELY(all_plain(u))) return hn::Add(plain_log(u), lost);
  return hn::Add(any_log(u), hn::IfThenElseZero(hn::IsFinite(lost), lost));
}

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(all(1), hn::Add(all(1), exp(hn::Neg(x)))); }

// These two are x times a ratio of polynomials in its square, which passes 1 before the bound.
HWY_INLINE Floats tanh(Floats given) {
  const Floats x = clamped(given, -10, 10);
  const Floats s = hn::Mul(x, x);
  const Floats top = polynomial(s, 1.33546791e-08F, 2.06090972e-05F, 0.00349558913F, 0.133810267F, 1.F);
  const Floats bottom = polynomial(s, 7.77656624e-07F, 0.000328563649F, 0.0258769859F, 0.467143416F, 1.F);
  return clamped(hn::Div(hn::Mul(x, top), bottom), -1, 1);
}

HWY_INLINE Floats erf(Floats given) {
  const Floats x = clamped(given, -4.5F, 4.5F);
  const Floats s = hn::Mul(x, x);
  const Floats top =
      polynomial(s, 2.05008428e-06F, 0.000284883427F, 0.00376564264F, 0.052748803F, 0.190407053F, 1.12837911F);
  const Floats bottom = polynomial(s, 3.8091719e-05F, 0.00116254191F, 0.0149692679F, 0.114109352F, 0.502076566F, 1.F);
  return clamped(hn::Div(hn::Mul(x, top), bottom), -1, 1);
}

}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
