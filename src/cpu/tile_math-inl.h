// The functions that activations and losses spend their time in, in half the instructions of Highway's own, and right
// for infinities and NaN too. The coefficients are minimax fits, and the results are within 4e-7 of themselves.
// The templates also take the symbols of tile_trace.cpp, so that machine code comes from the same formulas.
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(BIVY_CPU_TILE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BIVY_CPU_TILE_MATH_INL_H
#undef BIVY_CPU_TILE_MATH_INL_H
#else
#define BIVY_CPU_TILE_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using BitsTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The first has so few bits that its multiples are exact.
inline constexpr float kLn2Start = 0x1.63p-1F;  // NOLINT(modernize-use-std-numbers)
inline constexpr float kLn2Rest = std::numbers::ln2 - kLn2Start;

template <typename V = Floats>
HWY_INLINE V all(float value) {
  if constexpr (std::is_same_v<V, Floats>) {
    return hn::Set(FloatTag(), value);
  } else {
    return V(value);
  }
}

// These four take a float's bits for a signed integer. Up and down are between the lowest bits and the exponent's.
HWY_INLINE Floats subtract_bits(Floats a, Floats b) {
  return hn::BitCast(FloatTag(), hn::Sub(hn::BitCast(BitsTag(), a), hn::BitCast(BitsTag(), b)));
}
HWY_INLINE Floats bits_up(Floats x) { return hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::BitCast(BitsTag(), x))); }
HWY_INLINE Floats bits_down(Floats x) { return hn::BitCast(FloatTag(), hn::ShiftRight<23>(hn::BitCast(BitsTag(), x))); }
HWY_INLINE Floats bits_as_number(Floats x) { return hn::ConvertTo(FloatTag(), hn::BitCast(BitsTag(), x)); }

template <typename V>
HWY_INLINE V keeping_nan(V x, V y) {
  return IfThenElse(Eq(x, x), y, x);
}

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
template <typename V>
HWY_INLINE V clamped(V x, float low, float high) {
  const V within = Min(all<V>(high), Max(all<V>(low), x));
  return HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128 ? within : keeping_nan(x, within);
}

template <typename V, typename... Rest>
HWY_INLINE V polynomial(V x, float highest, Rest... rest) {
  V sum = all<V>(highest);
  ((sum = MulAdd(sum, x, all<V>(rest))), ...);
  return sum;
}

// e^x = 2^(n - 1) * 2e^r. Adding kRounder leaves n + 126 in the low bits, which is 2^(n - 1)'s exponent field.
template <typename V>
HWY_INLINE V exp(V given) {
  constexpr float kRounder = 0x1.8p23F + 126;
  const V x = clamped(given, -87.5F, 89);
  const V rounded = MulAdd(x, all<V>(std::numbers::log2e_v<float>), all<V>(kRounder));
  const V n = Sub(rounded, all<V>(kRounder));
  const V r = NegMulAdd(n, all<V>(kLn2Rest), NegMulAdd(n, all<V>(kLn2Start), x));
  const V twice = polynomial(r, 0.00276292209F, 0.0167374313F, 0.083336778F, 0.333330423F, 0.999999881F, 2.F, 2.F);
  return Mul(twice, bits_up(rounded));
}

// x = 2^n * (1 + f), with 1 + f between the roots of a half and of two. For normal, positive numbers.
template <typename V>
HWY_INLINE V plain_log(V x) {
  const V n = bits_down(subtract_bits(x, all<V>(1 / std::numbers::sqrt2_v<float>)));
  const V f = Sub(subtract_bits(x, bits_up(n)), all<V>(1));
  const V ratio = polynomial(f, 0.0873481706F, -0.143075138F, 0.149179786F, -0.1657051F, 0.199620724F, -0.250017554F,
                             0.333339512F, -0.499999911F, 1.F);
  const V of_fraction = Mul(f, ratio);
  return MulAdd(bits_as_number(n), all<V>(std::numbers::ln2_v<float>), of_fraction);
}

// `y` is the logarithm of `x` if that is positive and finite.
template <typename V>
HWY_INLINE V with_ends_of_log(V x, V y) {
  const V of_positive = IfThenElse(Lt(x, all<V>(kInfinity)), y, x);
  const V of_others = IfThenElse(Eq(x, all<V>(0)), all<V>(-kInfinity), all<V>(std::numeric_limits<float>::quiet_NaN()));
  return IfThenElse(Le(x, all<V>(0)), of_others, of_positive);
}

// Their plain lanes come out as they would alone.
template <typename V>
HWY_NOINLINE V any_log(V x) {
  const auto is_tiny = Lt(x, all<V>(0x1p-126F));
  const V y = plain_log(IfThenElse(is_tiny, Mul(x, all<V>(0x1p32F)), x));
  return with_ends_of_log(x, IfThenElse(is_tiny, Sub(y, all<V>(32 * std::numbers::ln2_v<float>)), y));
}

// The second term undoes the rounding in u = 1 + x, which is never subnormal.
template <typename V>
HWY_INLINE V plain_log1p(V x, V u) {
  const V lost = Div(Sub(x, Sub(u, all<V>(1))), u);
  return Add(plain_log(u), lost);
}

template <typename V>
HWY_NOINLINE V any_log1p(V x) {
  const V u = Add(x, all<V>(1));
  return with_ends_of_log(u, plain_log1p(x, u));
}

HWY_INLINE bool all_plain(Floats x) {
  return hn::AllTrue(FloatTag(), hn::And(hn::Ge(x, all(0x1p-126F)), hn::Lt(x, all(kInfinity))));
}

HWY_INLINE Floats log(Floats x) { return HWY_LIKELY(all_plain(x)) ? plain_log(x) : any_log(x); }

HWY_INLINE Floats log1p(Floats x) {
  const Floats u = hn::Add(x, all(1));
  return HWY_LIKELY(all_plain(u)) ? plain_log1p(x, u) : any_log1p(x);
}

template <typename V>
HWY_INLINE V sigmoid(V x) {
  return Div(all<V>(1), Add(exp(Neg(x)), all<V>(1)));
}

// These two are x times a ratio of polynomials in its square, which passes 1 before the bound.
template <typename V>
HWY_INLINE V tanh(V given) {
  const V x = clamped(given, -10, 10);
  const V s = Mul(x, x);
  const V top = polynomial(s, 1.33546791e-08F, 2.06090972e-05F, 0.00349558913F, 0.133810267F, 1.F);
  const V bottom = polynomial(s, 7.77656624e-07F, 0.000328563649F, 0.0258769859F, 0.467143416F, 1.F);
  return clamped(Div(Mul(x, top), bottom), -1, 1);
}

template <typename V>
HWY_INLINE V erf(V given) {
  const V x = clamped(given, -4.5F, 4.5F);
  const V s = Mul(x, x);
  const V top =
      polynomial(s, 2.05008428e-06F, 0.000284883427F, 0.00376564264F, 0.052748803F, 0.190407053F, 1.12837911F);
  const V bottom = polynomial(s, 3.8091719e-05F, 0.00116254191F, 0.0149692679F, 0.114109352F, 0.502076566F, 1.F);
  return clamped(Div(Mul(x, top), bottom), -1, 1);
}

}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
