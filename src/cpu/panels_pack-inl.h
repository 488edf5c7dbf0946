// Packing, for panels.cpp. Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(BIVY_CPU_PANELS_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BIVY_CPU_PANELS_PACK_INL_H
#undef BIVY_CPU_PANELS_PACK_INL_H
#else
#define BIVY_CPU_PANELS_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>

#include "base/bfloat16.h"
#include "cpu/narrow-inl.h"
#include "cpu/narrow.h"
#include "cpu/panels.h"

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {

inline constexpr int64_t kLine = 16;

/// What is packed comes in stretches too short for the processor to see the next one coming.
template <int64_t kCount, typename T>
HWY_INLINE void fetch_lines(const T* first, int64_t stride) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < kCount; ++i) __builtin_prefetch(first + (i * stride), 0, 2);
}

/// Word `k` of the row or column at `line`.
template <bool kPairs>
HWY_INLINE float word_at(const Operand& from, const float* line, int64_t k) {
  if constexpr (kPairs) {
    const uint32_t low = BFloat16(line[2 * k * from.depth_stride]).bits;
    const uint32_t high = (2 * k) + 1 < from.depth ? BFloat16(line[((2 * k) + 1) * from.depth_stride]).bits : 0;
    return std::bit_cast<float>(low | (high << 16U));
  } else {
    return line[k * from.depth_stride];
  }
}

template <typename D>
HWY_INLINE hn::Vec<D> paired(D d, hn::Vec<D> low, hn::Vec<D> high) {
  return narrowed(d, hn::InterleaveWholeLower(d, low, high), hn::InterleaveWholeUpper(d, low, high));
}

/// The same of numbers that are narrow already.
template <typename D>
HWY_INLINE hn::Vec<D> paired(D d, hn::Vec<hn::Rebind<uint16_t, D>> low, hn::Vec<hn::Rebind<uint16_t, D>> high) {
  const hn::RebindToUnsigned<D> words;
  return hn::BitCast(d, hn::Or(hn::PromoteTo(words, low), hn::ShiftLeft<16>(hn::PromoteTo(words, high))));
}

/// A vector of words from `k` on, where the depth stride is 1.
template <bool kPairs, typename D>
HWY_INLINE hn::Vec<D> words_along(D d, const float* line, int64_t k) {
  if constexpr (kPairs) {
    return narrowed(d, hn::LoadU(d, line + (2 * k)), hn::LoadU(d, line + (2 * k) + hn::Lanes(d)));
  } else {
    return hn::LoadU(d, line + k);
  }
}

/// Word `k` of a vector of columns, where the count stride is 1. `load` reads one depth of them.
template <bool kPairs, typename D, typename T, typename Load>
HWY_INLINE hn::Vec<D> words_across(D d, const Operand& from, const T* columns, int64_t k, const Load& load) {
  if constexpr (kPairs) {
    const auto low = load(columns + (2 * k * from.depth_stride));
    const auto high =
        (2 * k) + 1 < from.depth ? load(columns + (((2 * k) + 1) * from.depth_stride)) : hn::Zero(hn::Rebind<T, D>());
    return paired(d, low, high);
  } else if constexpr (std::is_same_v<T, float>) {
    return load(columns + (k * from.depth_stride));
  } else {
    return widened(d, load(columns + (k * from.depth_stride)));
  }
}

template <bool kPairs>
constexpr int64_t words_in(int64_t depth) {
  return kPairs ? (depth + 1) / 2 : depth;
}

// Words `first` to `last` of one panel. Backwards, because the last vector may run over into the next depth.
template <bool kPairs, typename D, typename T>
HWY_INLINE void pack_words(D d, const Operand& from, const T* columns, int64_t count, int64_t first, int64_t last,
                           float* panel, int64_t pitch) {
  constexpr int64_t kStep = hn::MaxLanes(d);
  const hn::Rebind<T, D> stored;
  for (int64_t j = (pitch - 1) / kStep * kStep; j >= 0; j -= kStep) {
    const auto copy = [&](const auto& load) HWY_ATTR {
      for (int64_t k = first; k < last; ++k) {
        hn::StoreU(words_across<kPairs>(d, from, columns + j, k, load), d, panel + (k * pitch) + j);
      }
    };
    const int64_t left = std::max<int64_t>(count - j, 0);
    left >= kStep ? copy([&](const T* at) HWY_ATTR { return hn::LoadU(stored, at); })
                  : copy([&](const T* at) HWY_ATTR { return hn::LoadN(stored, at, left); });
  }
}

// A few depths at a time through all the panels, so that the source is read as a few streams.
template <bool kPairs, typename T, typename D>
void pack_across(D d, const Operand from, float* to, const PanelLayout layout) {
  const auto* const data = reinterpret_cast<const T*>(from.data);
  constexpr int64_t kInLine = kLine * sizeof(float) / sizeof(T);
  constexpr int64_t kDepths = 8;
  constexpr int64_t kWords = words_in<kPairs>(kDepths);
  for (int64_t depth = 0, first = 0; depth < from.depth; depth += kDepths, first += kWords) {
    const int64_t last = std::min(words_in<kPairs>(from.depth), first + kWords);
    const bool fetches = depth + (2 * kDepths) <= from.depth;
    int64_t fetched = 0;
    float* panel = to;
    for (int64_t start = 0; start < from.count; start += layout.width, panel += layout.step) {
      for (; fetches && fetched < std::min(start + layout.width, from.count); fetched += kInLine) {
        fetch_lines<kDepths>(data + ((depth + kDepths) * from.depth_stride) + fetched, from.depth_stride);
      }
      pack_words<kPairs>(d, from, data + start, from.count - start, first, last, panel, layout.pitch);
    }
  }
}

template <bool kPairs, typename T>
void pack_across(const Operand& from, float* to, const PanelLayout& layout) {
  const hn::ScalableTag<float> whole;
  layout.pitch % hn::MaxLanes(whole) == 0 ? pack_across<kPairs, T>(whole, from, to, layout)
                                          : pack_across<kPairs, T>(hn::CappedTag<float, 8>(), from, to, layout);
}

// Four words from `k` on, of as many columns as `d` has lanes. `store(i, vector)` gets word k + i of each.
template <bool kPairs, typename D, typename Store>
HWY_INLINE void transpose_four(D d, const float* line, int64_t stride, int64_t k, const Store& store) {
  const hn::FixedTag<float, 4> four;
  const hn::Repartition<uint64_t, D> twos;
  const auto load = [&](int64_t j) HWY_ATTR {
    const auto low = words_along<kPairs>(four, line + (j * stride), k);
    if constexpr (hn::MaxLanes(D()) == 4) {
      return low;
    } else {
      return hn::Combine(d, words_along<kPairs>(four, line + ((j + 4) * stride), k), low);
    }
  };
  const auto store_two = [&](auto ab, auto ce, int64_t i) HWY_ATTR {
    store(i, hn::BitCast(d, hn::InterleaveLower(twos, hn::BitCast(twos, ab), hn::BitCast(twos, ce))));
    store(i + 1, hn::BitCast(d, hn::InterleaveUpper(twos, hn::BitCast(twos, ab), hn::BitCast(twos, ce))));
  };
  const auto a = load(0);
  const auto b = load(1);
  const auto c = load(2);
  const auto e = load(3);
  store_two(hn::InterleaveLower(d, a, b), hn::InterleaveLower(d, c, e), 0);
  store_two(hn::InterleaveUpper(d, a, b), hn::InterleaveUpper(d, c, e), 2);
}

template <bool kPairs>
void transpose_words(const Operand from, float* to, int64_t pitch) {
  const hn::CappedTag<float, 8> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t in_vectors = from.depth_stride == 1 ? from.count / kStep * kStep : 0;
  const int64_t done = in_vectors == 0 ? 0 : from.depth / (kPairs ? 8 : 4) * 4;
  for (int64_t j = 0; j < in_vectors; j += kStep) {
    for (int64_t k = 0; k < done; k += 4) {
      transpose_four<kPairs>(d, from.data + (j * from.count_stride), from.count_stride, k,
                             [&](int64_t i, auto words) HWY_ATTR { hn::StoreU(words, d, to + ((k + i) * pitch) + j); });
    }
  }
  for (int64_t k = in_vectors == from.count ? done : 0; k < words_in<kPairs>(from.depth); ++k) {
    for (int64_t j = k < done ? in_vectors : 0; j < from.count; ++j) {
      to[(k * pitch) + j] = word_at<kPairs>(from, from.data + (j * from.count_stride), k);
    }
  }
}

template <bool kPairs>
void pack(const Operand& given, float* panel, const PanelLayout& given_layout) {
  const Operand from = given;
  const PanelLayout layout = given_layout;
  if constexpr (kPairs) {
    if (from.is_paired()) {
      pack<false>(from.words(), panel, layout);
      return;
    }
  }
  if (from.narrow) return pack_across<kPairs, uint16_t>(from, panel, layout);
  if (from.count_stride == 1) return pack_across<kPairs, float>(from, panel, layout);
  for (int64_t start = 0; start < from.count; start += layout.width, panel += layout.step) {
    const int64_t columns = std::min(layout.width, from.count - start);
    if (columns < layout.pitch) std::fill_n(panel, words_in<kPairs>(from.depth) * layout.pitch, 0.F);
    transpose_words<kPairs>(from.part(start, columns, 0, from.depth), panel, layout.pitch);
  }
}

// Word `k` of four taps, for as many columns as `d` has lanes.
template <bool kPairs, typename D>
HWY_INLINE void deal_four_taps(D d, const Operand& from, int64_t k, float* const* panels, int64_t at) {
  const float* const line = from.data + ((kPairs ? 2 * k : k) * from.depth_stride);
  hn::Vec<D> taps[4];
  transpose_four<false>(d, line, from.count_stride, 0, [&](int64_t i, auto low) HWY_ATTR { taps[i] = low; });
  if constexpr (kPairs) {
    transpose_four<false>(d, line + from.depth_stride, from.count_stride, 0,
                          [&](int64_t i, auto high) HWY_ATTR { taps[i] = paired(d, taps[i], high); });
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    if (panels[i] != nullptr) hn::StoreU(taps[i], d, panels[i] + at);
  }
}

// Word `k` of every tap. The last four may overlap those before.
template <bool kPairs>
HWY_INLINE void deal_taps(const Operand& from, int64_t k, std::span<float* const> panels, int64_t pitch) {
  const hn::CappedTag<float, 8> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t taps = std::ssize(panels);
  int64_t j = 0;
  for (; taps >= 4 && j + kStep <= from.count; j += kStep) {
    for (int64_t next = 0; next < taps; next += 4) {
      const int64_t first = std::min(next, taps - 4);
      Operand four = from.part(j, kStep, 0, from.depth);
      four.data += first;
      deal_four_taps<kPairs>(d, four, k, &panels[first], (k * pitch) + j);
    }
  }
  for (int64_t tap = 0; j < from.count && tap < taps; ++tap) {
    for (int64_t i = j; panels[tap] != nullptr && i < from.count; ++i) {
      panels[tap][(k * pitch) + i] = word_at<kPairs>(from, from.data + (i * from.count_stride) + tap, k);
    }
  }
}

template <bool kPairs>
void pack_taps(const Operand& given, std::span<float* const> panels, int64_t pitch) {
  constexpr int64_t kDepthsAhead = 4;
  const Operand from = given;
  if (panels.size() == 1 && panels[0] != nullptr) return pack<kPairs>(from, panels[0], {pitch, pitch, 0});
  for (float* const panel : panels) {
    if (panel != nullptr && from.count < pitch) std::fill_n(panel, words_in<kPairs>(from.depth) * pitch, 0.F);
  }
  const int64_t stretch = from.depth_stride > from.count_stride ? from.count * from.count_stride : 0;
  for (int64_t depth = 0; depth < from.depth; ++depth) {
    const float* const coming = from.data + (std::min(depth + kDepthsAhead, from.depth - 1) * from.depth_stride);
    for (int64_t at = 0; at < stretch; at += kLine) fetch_lines<1>(coming + at, 0);
    if (!kPairs || depth % 2 == 0) deal_taps<kPairs>(from, kPairs ? depth / 2 : depth, panels, pitch);
  }
}

template <bool kPairs>
void pack_rows(const Operand& given, float* to, int64_t pitch) {
  const Operand from = given;
  if constexpr (kPairs) {
    if (from.is_paired()) {
      pack_rows<false>(from.words(), to, pitch);
      return;
    }
  } else if (from.narrow) {
    const auto* const data = reinterpret_cast<const BFloat16*>(from.data);
    for (int64_t row = 0; row < from.count; ++row)
      convert(data + (row * from.count_stride), from.depth, to + (row * pitch));
    return;
  }
  const hn::ScalableTag<float> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  constexpr int64_t kFloats = kPairs ? 2 * kStep : kStep;
  constexpr int64_t kRowsAhead = 4;
  const int64_t whole = from.depth / kFloats * kStep;
  for (int64_t row = 0; row < from.count; ++row, to += pitch) {
    const float* const line = from.data + (row * from.count_stride);
    const float* const coming = line + (std::min(kRowsAhead, from.count - 1 - row) * from.count_stride);
    for (int64_t k = 0; k < whole; k += kStep) {
      fetch_lines<(kFloats + kLine - 1) / kLine>(coming + (kPairs ? 2 * k : k), kLine);
      hn::StoreU(words_along<kPairs>(d, line, k), d, to + k);
    }
    for (int64_t k = whole; k < words_in<kPairs>(from.depth); ++k) to[k] = word_at<kPairs>(from, line, k);
  }
}

}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
