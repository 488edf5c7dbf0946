#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace bivy::keyed {

/// Blocks of floats of one size. They are cut from regions that grow with the pool, so that a small table takes little
/// and a large one lies on huge pages, where a lookup seldom misses the TLB. It never shrinks, and is for one
/// thread at a time.
class SlabPool {
 public:
  explicit SlabPool(int64_t floats) : floats_(floats) {}

  /// Its values are unset. It lasts as long as the pool.
  float* take();
  void give_back(float* slab) { free_.push_back(slab); }

 private:
  void grow();

  int64_t floats_;
  int64_t slabs_ = 0;
  std::vector<std::shared_ptr<std::byte>> regions_;
  std::vector<float*> free_;
};

}  // namespace bivy::keyed
