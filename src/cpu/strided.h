#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "compile/view.h"

namespace bivy::cpu {

/// Of numbers that are not negative. Older processors divide 64 bits several times more slowly than 32.
inline int64_t quick_quotient(uint64_t a, uint64_t b) {
  if (a < b) return 0;
  return a <= UINT32_MAX ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : static_cast<int64_t>(a / b);
}

/// A place in a view, which is not empty.
class Odometer {
 public:
  Odometer(std::span<const Run> runs, int64_t position) : runs_(runs) {
    for (size_t axis = 0; axis < runs.size(); ++axis) {
      const int64_t above = quick_quotient(position, runs[axis].length);
      index_[axis] = position - (above * runs[axis].length);
      offset_ += index_[axis] * runs[axis].stride;
      position = above;
    }
  }

  int64_t offset() const { return offset_; }
  int64_t left_in_stretch() const { return runs_[0].length - index_[0]; }

  /// To the start of the innermost run's next turn.
  void next_stretch() {
    for (size_t axis = 0; axis < runs_.size(); ++axis) {
      if (axis > 0 && index_[axis] + 1 < runs_[axis].length) {
        ++index_[axis];
        offset_ += runs_[axis].stride;
        return;
      }
      offset_ -= index_[axis] * runs_[axis].stride;
      index_[axis] = 0;
    }
  }

 private:
  std::span<const Run> runs_;
  std::array<int64_t, kMostAxes> index_;
  int64_t offset_ = 0;
};

/// Walks `count` elements of a view from row-major position `first` on. Calls `visit(offset, length)` for each stretch
/// along the innermost run.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_stretch(std::span<const Run> runs, int64_t first, int64_t count,
                                                    const Visit& visit) {
  if (count == 0) return;
  for (Odometer at(runs, first);; at.next_stretch()) {
    const int64_t length = std::min(count, at.left_in_stretch());
    visit(at.offset(), length);
    count -= length;
    if (count == 0) return;
  }
}

}  // namespace bivy::cpu
