#include "cpu/panels.h"

#include <algorithm>

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/panels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "cpu/narrow-inl.h"
#include "cpu/panels_pack-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr int kLanes = hn::MaxLanes(Tag());
// Six rows of sums, a row of the panel and one number of the left fill the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <bool kPairs>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (kPairs) {
    const hn::Repartition<hwy::bfloat16_t, Tag> halves;
    Vector odd = hn::Zero(Tag());
    const Vector even = hn::ReorderWidenMulAccumulate(Tag(), hn::BitCast(halves, a), hn::BitCast(halves, b), sum, odd);
    return hn::RearrangeToOddPlusEven(even, odd);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// Past the last row, a strip repeats it.
template <int kRows>
struct Strip {
  HWY_INLINE Strip(const Multiplication& m, int64_t first, bool rounds) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = std::min(first + r, m.rows - 1);
      left[r] = m.left + m.row_at[row];
      result[r] = m.result + m.result_at[row];
      rounded[r] = rounds ? m.rounded + m.rounded_at[row] : nullptr;
    }
  }

  const float* left[kRows];
  float* result[kRows];
  BFloat16* rounded[kRows];
};

// One row of a tile.
template <bool kWhole, int kVectors>
HWY_INLINE void store_rounded(const Vector* sums, BFloat16* to, size_t in_last) {
  if constexpr (kVectors > (kWhole ? 1 : 2)) {
    store_floats(Tag(), sums[0], sums[1], to);
    store_rounded<kWhole, kVectors - 2>(sums + 2, to + (2 * kLanes), in_last);
  } else if constexpr (kVectors > (kWhole ? 0 : 1)) {
    store_floats(Tag(), sums[0], to);
    store_rounded<kWhole, kVectors - 1>(sums + 1, to + kLanes, in_last);
  } else if constexpr (kVectors > 0) {
    hn::StoreN(rounded_bits(Tag(), sums[0]), hn::Rebind<uint16_t, Tag>(), &to->bits, in_last);
  }
}

template <bool kPairs, bool kWhole, int kRows, int kVectors>
HWY_INLINE void store_tile(Vector (&sums)[kRows][kVectors], const Multiplication& m, const Strip<kRows>& strip,
                           int64_t column, size_t in_last) {
  if (m.adds) {  // before any store, because of the repeated rows
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int v = i % kVectors;
      const float* const at = strip.result[i / kVectors] + column + (v * kLanes);
      const Vector old = kWhole || v + 1 < kVectors ? hn::LoadU(Tag(), at) : hn::LoadN(Tag(), at, in_last);
      sums[i / kVectors][v] = hn::Add(sums[i / kVectors][v], old);
    }
  }
  if (kPairs && m.rounded != nullptr) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) store_rounded<kWhole, kVectors>(sums[r], strip.rounded[r] + column, in_last);
    return;
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int v = i % kVectors;
    float* const at = strip.result[i / kVectors] + column + (v * kLanes);
    const Vector sum = sums[i / kVectors][v];
    kWhole || v + 1 < kVectors ? hn::StoreU(sum, Tag(), at) : hn::StoreN(sum, Tag(), at, in_last);
  }
}

template <bool kPairs, int kRows, int kVectors>
HWY_INLINE void add_depth(Vector (&sums)[kRows][kVectors], const Strip<kRows>& strip, int64_t at, const float* right) {
  Vector b[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) b[v] = hn::LoadU(Tag(), right + (v * kLanes));
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const Vector a = hn::Set(Tag(), strip.left[r][at]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add<kPairs>(a, b[v], sums[r][v]);
  }
}

// With every offset a constant, a run of depths is little but loads and multiplies. That matters where a core shares
// its decoder with another thread. It gives how many depths it has done.
template <bool kPairs, int kStep, int kRows, int kVectors>
HWY_INLINE int64_t add_runs(Vector (&sums)[kRows][kVectors], const Multiplication& m, const Strip<kRows>& strip,
                            const float* right) {
  const int64_t depth = m.depth / kDepthRun * kDepthRun;
  for (const int64_t *at = m.depth_at, *const end = at + depth; at != end; at += kDepthRun) {
#pragma GCC unroll 8
    for (int k = 0; k < kDepthRun; ++k, right += kVectors * kLanes) {
      add_depth<kPairs>(sums, strip, kStep == 0 ? at[k] : at[0] + (k * kStep), right);
    }
  }
  return depth;
}

template <bool kPairs, int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Multiplication& m, const Strip<kRows>& strip, const float* right, int64_t column) {
  const int64_t in_last = m.columns - column - ((kVectors - 1) * kLanes);
  if constexpr (kVectors > 1) {
    if (in_last <= 0) return multiply_tile<kPairs, kRows, kVectors - 1>(m, strip, right, column);
  }
  Vector sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(Tag());
  int64_t k = 0;
  if constexpr (kVectors == kPanelVectors && HWY_NATIVE_FMA != 0 && (!kPairs || HWY_NATIVE_DOT_BF16 != 0)) {
    if (m.panels.pitch == kVectors * kLanes) {
      k = m.run_step == 1            ? add_runs<kPairs, 1>(sums, m, strip, right)
          : m.run_step == kStripRows ? add_runs<kPairs, kStripRows>(sums, m, strip, right)
                                     : add_runs<kPairs, 0>(sums, m, strip, right);
    }
  }
  for (right += k * m.panels.pitch; k < m.depth; ++k, right += m.panels.pitch) {
    add_depth<kPairs>(sums, strip, m.depth_at[k], right);
  }
  if (in_last >= kLanes) {
    store_tile<kPairs, true>(sums, m, strip, column, kLanes);
  } else {
    store_tile<kPairs, false>(sums, m, strip, column, in_last);
  }
}

template <int64_t kWidth, typename T, int kRows>
HWY_INLINE void fetch_to_write(T* const (&rows)[kRows], int64_t column) {
  constexpr int64_t kInLine = kLine * sizeof(float) / sizeof(T);
#pragma GCC unroll 8
  for (T* const row : rows) {
    for (int64_t j = kWidth; j > 0; j -= kInLine) __builtin_prefetch(row + column + j - 1, 1);
  }
}

// While it works on one panel, it fetches that panel's results and a share of the next strip.
template <bool kPairs, int kRows, int kVectors>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): the sums must stay in registers
HWY_NOINLINE void multiply_strips(const Multiplication m, int64_t first, int64_t last) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t share = (m.depth * kWidth / m.columns) + 1;
  const bool rounds = kPairs && m.rounded != nullptr;
  for (; first < last; first += kRows) {
    const Strip<kRows> strip(m, first, rounds);
    const float* right = m.right;
    int64_t fetched = first + (2 * kRows) <= m.rows ? 0 : m.depth;
    for (int64_t column = 0; column < m.columns; column += kWidth, right += m.panels.step) {
      if (m.prefetches) {
        for (const int64_t until = std::min(m.depth, fetched + share); fetched < until; fetched += kLine) {
          const float* const next = m.left + m.depth_at[fetched];
#pragma GCC unroll 8
          for (int r = 0; r < kRows; ++r) __builtin_prefetch(next + m.row_at[first + kRows + r], 0, 2);
        }
        if (rounds) fetch_to_write<kWidth>(strip.rounded, column);
        if (!rounds || m.adds) fetch_to_write<kWidth>(strip.result, column);
      }
      multiply_tile<kPairs, kRows, kVectors>(m, strip, right, column);
    }
  }
}

template <bool kPairs>
void multiply(const Multiplication& m) {
  // Fewer than eight sums would leave the multipliers waiting.
  if (m.columns <= kLanes && m.rows > kStripRows) return multiply_strips<kPairs, 8, 1>(m, 0, m.rows);
  // Two rows left over go better as two strips of four.
  const int64_t spare = m.rows % kStripRows;
  const int64_t in_fours = spare == 0 || spare == 5 ? 0 : std::min(m.rows, spare <= 2 ? spare + kStripRows : spare);
  if (in_fours < m.rows) multiply_strips<kPairs, kStripRows, kPanelVectors>(m, 0, m.rows - in_fours);
  if (in_fours > 0) multiply_strips<kPairs, 4, kPanelVectors>(m, m.rows - in_fours, m.rows);
}

template <bool kPairs>
constexpr PanelKernels kKernels = {kLanes,          kPanelVectors* kLanes, kPairs ? 2 : 1,
                                   pack<kPairs>,    pack_rows<kPairs>,     pack_taps<kPairs>,
                                   multiply<kPairs>};

PanelKernels find_kernels(Precision precision) {
  return precision == Precision::BFloat16 ? kKernels<true> : kKernels<false>;
}

void transpose_floats(const Operand& from, float* to, int64_t pitch) { transpose_words<false>(from, to, pitch); }

template <typename T>
void first_words_of(const Operand from, float* to) {
  const auto* const data = reinterpret_cast<const T*>(from.data);
  const hn::Rebind<T, Tag> stored;
  const auto load = [&](const T* at) HWY_ATTR { return hn::LoadU(stored, at); };
  int64_t j = 0;
  for (; j + kLanes <= from.count; j += kLanes) {
    hn::StoreU(words_across<true>(Tag(), from, data + j, 0, load), Tag(), to + j);
  }
  const auto load_rest = [&](const T* at) HWY_ATTR { return hn::LoadN(stored, at, from.count - j); };
  hn::StoreN(words_across<true>(Tag(), from, data + j, 0, load_rest), Tag(), to + j, from.count - j);
}

void first_words(const Operand& from, float* to) {
  (from.narrow ? first_words_of<uint16_t> : first_words_of<float>)(from, to);
}

bool multiplies_bfloat16() { return HWY_NATIVE_DOT_BF16 != 0; }

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_kernels);
HWY_EXPORT(multiplies_bfloat16);
HWY_EXPORT(transpose_floats);
HWY_EXPORT(first_words);

PanelKernels panel_kernels(Precision precision) { return HWY_DYNAMIC_DISPATCH(find_kernels)(precision); }

void transpose(const Operand& from, float* to, int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(transpose_floats)(from, to, pitch);
}

void pair_floats(const Operand& from, float* to) { HWY_DYNAMIC_DISPATCH(first_words)(from, to); }

bool has_bfloat16_vectors() { return HWY_DYNAMIC_DISPATCH(multiplies_bfloat16)(); }

}  // namespace bivy::cpu
#endif
