#include "cpu/channel_sums.h"

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/channel_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

struct Products {
  // As many blocks of `kVectors` as fit, from `channel` on. It gives the first channel that is left.
  template <int kVectors, typename D>
  HWY_INLINE int64_t add_blocks(D d, int64_t channel) const {
    constexpr int64_t kLanes = hn::MaxLanes(d);
    // Sums into one row stay in registers until the last.
    const int64_t at_once = totals.step == 0 ? rows : 1;
    for (; channel + (kVectors * kLanes) <= channels; channel += kVectors * kLanes) {
      for (int64_t row = 0; row < rows; row += at_once) add_block<kVectors>(d, channel, row, row + at_once);
    }
    return channel;
  }

  template <int kVectors, typename D>
  HWY_INLINE void add_block(D d, int64_t channel, int64_t first, int64_t last) const {
    const auto at = [&](const ChannelRows& of, int64_t row, int v) {
      return of.data + (row * of.step) + channel + (v * hn::MaxLanes(d));
    };
    hn::Vec<D> sums[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::LoadU(d, at(totals, first, v));
    for (int64_t row = first; row < last; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(hn::LoadU(d, at(a, row, v)), hn::LoadU(d, at(b, row, v)), sums[v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, at(totals, first, v));
  }

  ChannelRows totals, a, b;
  int64_t rows, channels;
};

void add_products(ChannelRows totals, ChannelRows a, ChannelRows b, int64_t rows, int64_t channels) {
  const Products products{totals, a, b, rows, channels};
  int64_t channel = products.add_blocks<4>(hn::ScalableTag<float>(), 0);
  channel = products.add_blocks<1>(hn::ScalableTag<float>(), channel);
  channel = products.add_blocks<1>(hn::CappedTag<float, 4>(), channel);
  products.add_blocks<1>(hn::CappedTag<float, 1>(), channel);
}

AddProducts find_add_products() { return add_products; }

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_add_products);

AddProducts add_products_function() { return HWY_DYNAMIC_DISPATCH(find_add_products)(); }

}  // namespace bivy::cpu
#endif
