#include "cpu/winograd.h"

#include <algorithm>

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "cpu/narrow-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using V = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());

// The polynomials are taken at 0, p, -p, q, -q and infinity. These round several times less than the usual 1 and 2.
constexpr float kP = 0.625F;
constexpr float kQ = 1.5F;
constexpr float kP2 = kP * kP;
constexpr float kQ2 = kQ * kQ;
// One over the product of a point's distances from the others.
constexpr float kAtZero = 1 / (kP2 * kQ2);
constexpr float kAtP = 1 / (2 * kP2 * (kP2 - kQ2));
constexpr float kAtQ = 1 / (2 * kQ2 * (kQ2 - kP2));

HWY_INLINE V times(float factor, V x) { return hn::Mul(hn::Set(Tag(), factor), x); }
HWY_INLINE V plus(V base, float factor, V x) { return hn::MulAdd(hn::Set(Tag(), factor), x, base); }
HWY_INLINE V minus(V base, float factor, V x) { return hn::NegMulAdd(hn::Set(Tag(), factor), x, base); }

// Each rule is one axis of a transform.
struct FromInput {
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE void apply(const V* d, V* to) {
    const V even_p = minus(d[4], kQ2, d[2]);
    const V odd_p = minus(d[3], kQ2, d[1]);
    const V even_q = minus(d[4], kP2, d[2]);
    const V odd_q = minus(d[3], kP2, d[1]);
    to[0] = minus(even_p, kP2, minus(d[2], kQ2, d[0]));
    to[1] = plus(even_p, kP, odd_p);
    to[2] = minus(even_p, kP, odd_p);
    to[3] = plus(even_q, kQ, odd_q);
    to[4] = minus(even_q, kQ, odd_q);
    to[5] = minus(minus(d[5], kQ2, d[3]), kP2, odd_p);
  }
};

// Coefficients `kFirst`, `kFirst + 2` and so on, as a polynomial in a point's square.
template <int kFirst, int kCount>
HWY_INLINE V every_other(const V* coefficients, float square) {
  if constexpr (kFirst + 2 >= kCount) {
    return coefficients[kFirst];
  } else {
    return plus(coefficients[kFirst], square, every_other<kFirst + 2, kCount>(coefficients, square));
  }
}

// A polynomial's values at the points. The weight's are scaled, so that the input's need not be.
template <int kCount, bool kScaled>
struct Evaluate {
  static constexpr int kIn = kCount, kOut = 6;
  static HWY_INLINE void apply(const V* g, V* to) {
    to[0] = kScaled ? times(kAtZero, g[0]) : g[0];
    at_both_signs(g, kP, kAtP, to + 1);
    at_both_signs(g, kQ, kAtQ, to + 3);
    to[5] = g[kCount - 1];
  }

  static HWY_INLINE void at_both_signs(const V* g, float point, float scale, V* to) {
    const V plain = every_other<0, kCount>(g, point * point);
    const V even = kScaled ? times(scale, plain) : plain;
    const V odd = every_other<1, kCount>(g, point * point);
    to[0] = plus(even, kScaled ? scale * point : point, odd);
    to[1] = minus(even, kScaled ? scale * point : point, odd);
  }
};

// The transpose of that.
template <int kCount, bool kScaled>
struct Collect {
  static constexpr int kIn = 6, kOut = kCount;
  static HWY_INLINE void apply(const V* m, V* to) {
    const V at_p[] = {hn::Add(m[1], m[2]), hn::Sub(m[1], m[2])};
    const V at_q[] = {hn::Add(m[3], m[4]), hn::Sub(m[3], m[4])};
    float p = kScaled ? kAtP : 1;
    float q = kScaled ? kAtQ : 1;
    to[0] =
        kScaled ? plus(plus(times(kAtZero, m[0]), p, at_p[0]), q, at_q[0]) : hn::Add(hn::Add(at_p[0], at_q[0]), m[0]);
#pragma GCC unroll 4
    for (int k = 1; k < kCount; ++k) {
      p *= kP;
      q *= kQ;
      to[k] = plus(k + 1 == kCount ? plus(m[5], p, at_p[k % 2]) : times(p, at_p[k % 2]), q, at_q[k % 2]);
    }
  }
};

// `from(i)` and `to(i)` give where element i of a square lies. The last vector of channels may overlap the one before.
template <typename Rule, typename From, typename To>
HWY_INLINE void transform(int64_t channels, const From& from, const To& to) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t c = std::min(next, channels - kLanes);
    V half_way[Rule::kOut][Rule::kIn];
    V line[6];
    V done[6];
    for (int i = 0; i < Rule::kIn; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < Rule::kIn; ++j) line[j] = load_floats(Tag(), from((i * Rule::kIn) + j) + c);
      Rule::apply(line, done);
#pragma GCC unroll 6
      for (int j = 0; j < Rule::kOut; ++j) half_way[j][i] = done[j];
    }
    for (int j = 0; j < Rule::kOut; ++j) {
      Rule::apply(half_way[j], done);
#pragma GCC unroll 6
      for (int i = 0; i < Rule::kOut; ++i) store_floats(Tag(), done[i], to((i * Rule::kOut) + j) + c);
    }
  }
}

template <typename Rule, typename Pixel>
void spread(const float* const* pixels, float* points, int64_t stride, int64_t channels) {
  const auto pixel = [=](int i) { return reinterpret_cast<const Pixel*>(pixels[i]); };
  transform<Rule>(channels, pixel, [=](int i) { return points + (i * stride); });
}

template <typename Rule, typename Pixel>
void gather(const float* points, int64_t stride, float* const* pixels, int64_t channels) {
  const auto pixel = [=](int i) { return reinterpret_cast<Pixel*>(pixels[i]); };
  transform<Rule>(channels, [=](int i) { return points + (i * stride); }, pixel);
}

template <int kKernel, typename Pixel, int kOutput = output_side(kKernel)>
constexpr WinogradTransforms kTransforms = {kLanes,
                                            spread<FromInput, Pixel>,
                                            spread<Evaluate<kKernel, true>, float>,
                                            spread<Evaluate<kOutput, false>, Pixel>,
                                            gather<Collect<kOutput, false>, Pixel>,
                                            gather<Collect<kKernel, true>, float>};

WinogradTransforms find_transforms(int64_t kernel_side, bool narrow) {
  if (narrow) return kernel_side == 3 ? kTransforms<3, BFloat16> : kTransforms<5, BFloat16>;
  return kernel_side == 3 ? kTransforms<3, float> : kTransforms<5, float>;
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_transforms);

WinogradTransforms winograd_transforms(int64_t kernel_side, bool narrow) {
  return HWY_DYNAMIC_DISPATCH(find_transforms)(kernel_side, narrow);
}

}  // namespace bivy::cpu
#endif
