#include "keyed/slab_pool.h"

#include <algorithm>

#include "base/tensor.h"

namespace bivy::keyed {

float* SlabPool::take() {
  if (free_.empty()) grow();
  float* const slab = free_.back();
  free_.pop_back();
  return slab;
}

void SlabPool::grow() {
  const int64_t count = std::max<int64_t>(slabs_ / 4, 1);
  auto* const region =
      reinterpret_cast<float*>(regions_.emplace_back(allocate_aligned(count * floats_ * sizeof(float))).get());
  // The first is taken first, so the pages beyond those in use are never touched.
  for (int64_t slab = count - 1; slab >= 0; --slab) free_.push_back(region + (slab * floats_));
  slabs_ += count;
}

}  // namespace bivy::keyed
