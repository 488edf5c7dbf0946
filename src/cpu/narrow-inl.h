// Vectors of floats, to and from memory that holds floats or bfloat16s. Compiled once for each instruction set, hence
// Highway's toggling guard.
#if defined(BIVY_CPU_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BIVY_CPU_NARROW_INL_H
#undef BIVY_CPU_NARROW_INL_H
#else
#define BIVY_CPU_NARROW_INL_H
#endif

#include <hwy/highway.h>

#include "base/bfloat16.h"

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// From the bits of bfloat16s.
template <typename D>
HWY_INLINE hn::Vec<D> widened(D d, hn::Vec<hn::Rebind<uint16_t, D>> bits) {
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
}

template <typename D>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, D>> rounded_bits(D /*d*/, hn::Vec<D> floats) {
  return hn::BitCast(hn::Rebind<uint16_t, D>(), hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, D>(), floats));
}

/// Two vectors in the room of one.
template <typename D>
HWY_INLINE hn::Vec<D> narrowed(D d, hn::Vec<D> first, hn::Vec<D> second) {
  return hn::BitCast(d, hn::OrderedDemote2To(hn::Repartition<hwy::bfloat16_t, D>(), first, second));
}

template <typename D>
HWY_INLINE hn::Vec<D> load_floats(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <typename D>
HWY_INLINE hn::Vec<D> load_floats(D d, const BFloat16* from) {
  return widened(d, hn::LoadU(hn::Rebind<uint16_t, D>(), &from->bits));
}

template <typename D>
HWY_INLINE void store_floats(D d, hn::Vec<D> floats, float* to) {
  hn::StoreU(floats, d, to);
}

template <typename D>
HWY_INLINE void store_floats(D d, hn::Vec<D> floats, BFloat16* to) {
  hn::StoreU(rounded_bits(d, floats), hn::Rebind<uint16_t, D>(), &to->bits);
}

template <typename D>
HWY_INLINE void store_floats(D d, hn::Vec<D> first, hn::Vec<D> second, BFloat16* to) {
  const hn::Repartition<uint16_t, D> halves;
  hn::StoreU(hn::BitCast(halves, narrowed(d, first, second)), halves, &to->bits);
}

}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
