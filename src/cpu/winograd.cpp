#include "cpu/winograd.h"

#include <algorithm>

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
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

struct FromWeight {
  static constexpr int kIn = 3, kOut = 6;
  static HWY_INLINE void apply(const V* g, V* to) {
    const V even_p = times(kAtP, plus(g[0], kP2, g[2]));
    const V even_q = times(kAtQ, plus(g[0], kQ2, g[2]));
    to[0] = times(kAtZero, g[0]);
    to[1] = plus(even_p, kAtP * kP, g[1]);
    to[2] = minus(even_p, kAtP * kP, g[1]);
    to[3] = plus(even_q, kAtQ * kQ, g[1]);
    to[4] = minus(even_q, kAtQ * kQ, g[1]);
    to[5] = g[2];
  }
};

struct FromOutput {
  static constexpr int kIn = 4, kOut = 6;
  static HWY_INLINE void apply(const V* y, V* to) {
    const V even_p = plus(y[0], kP2, y[2]);
    const V odd_p = plus(y[1], kP2, y[3]);
    const V even_q = plus(y[0], kQ2, y[2]);
    const V odd_q = plus(y[1], kQ2, y[3]);
    to[0] = y[0];
    to[1] = plus(even_p, kP, odd_p);
    to[2] = minus(even_p, kP, odd_p);
    to[3] = plus(even_q, kQ, odd_q);
    to[4] = minus(even_q, kQ, odd_q);
    to[5] = y[3];
  }
};

struct ToOutput {
  static constexpr int kIn = 6, kOut = 4;
  static HWY_INLINE void apply(const V* m, V* to) {
    const V even_p = hn::Add(m[1], m[2]);
    const V odd_p = times(kP, hn::Sub(m[1], m[2]));
    const V even_q = hn::Add(m[3], m[4]);
    const V odd_q = hn::Sub(m[3], m[4]);
    to[0] = hn::Add(hn::Add(even_p, even_q), m[0]);
    to[1] = plus(odd_p, kQ, odd_q);
    to[2] = plus(times(kP2, even_p), kQ2, even_q);
    to[3] = plus(plus(m[5], kP2, odd_p), kQ * kQ2, odd_q);
  }
};

struct ToWeight {
  static constexpr int kIn = 6, kOut = 3;
  static HWY_INLINE void apply(const V* u, V* to) {
    const V even_p = times(kAtP, hn::Add(u[1], u[2]));
    const V even_q = times(kAtQ, hn::Add(u[3], u[4]));
    to[0] = plus(hn::Add(even_p, even_q), kAtZero, u[0]);
    to[1] = plus(times(kAtP * kP, hn::Sub(u[1], u[2])), kAtQ * kQ, hn::Sub(u[3], u[4]));
    to[2] = plus(plus(u[5], kP2, even_p), kQ2, even_q);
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
      for (int j = 0; j < Rule::kIn; ++j) line[j] = hn::LoadU(Tag(), from((i * Rule::kIn) + j) + c);
      Rule::apply(line, done);
#pragma GCC unroll 6
      for (int j = 0; j < Rule::kOut; ++j) half_way[j][i] = done[j];
    }
    for (int j = 0; j < Rule::kOut; ++j) {
      Rule::apply(half_way[j], done);
#pragma GCC unroll 6
      for (int i = 0; i < Rule::kOut; ++i) hn::StoreU(done[i], Tag(), to((i * Rule::kOut) + j) + c);
    }
  }
}

template <typename Rule>
void spread(const float* const* pixels, float* points, int64_t stride, int64_t channels) {
  transform<Rule>(channels, [=](int i) { return pixels[i]; }, [=](int i) { return points + (i * stride); });
}

template <typename Rule>
void gather(const float* points, int64_t stride, float* const* pixels, int64_t channels) {
  transform<Rule>(channels, [=](int i) { return points + (i * stride); }, [=](int i) { return pixels[i]; });
}

WinogradTransforms find_transforms() {
  return {kLanes, spread<FromInput>, spread<FromWeight>, spread<FromOutput>, gather<ToOutput>, gather<ToWeight>};
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_transforms);

WinogradTransforms winograd_transforms() { return HWY_DYNAMIC_DISPATCH(find_transforms)(); }

}  // namespace bivy::cpu
#endif
