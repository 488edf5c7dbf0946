#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "compile/view.h"

namespace bivy::cpu {

/// Walks `count` elements of a view from row-major position `first` on. Calls `visit(offset, length)` for each stretch
/// along the innermost run.
template <typename Visit>
void for_each_stretch(std::span<const Run> runs, int64_t first, int64_t count, const Visit& visit) {
  if (count == 0) return;
  std::array<int64_t, kMostAxes> index;
  int64_t offset = 0;
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    index[axis] = first % runs[axis].length;
    first /= runs[axis].length;
    offset += index[axis] * runs[axis].stride;
  }
  while (true) {
    const int64_t length = std::min(count, runs[0].length - index[0]);
    visit(offset, length);
    count -= length;
    if (count == 0) return;
    // Carry, like an odometer.
    size_t axis = 0;
    do {
      offset -= index[axis] * runs[axis].stride;
      index[axis++] = 0;
    } while (index[axis] + 1 == runs[axis].length);
    ++index[axis];
    offset += runs[axis].stride;
  }
}

/// Gives `count` of a view's elements as lanes: where they lie if they are fit to use there, and else copied to
/// `spare`.
const void* load_lanes(DType dtype, const std::byte* data, std::span<const Run> runs, int64_t first, int64_t count,
                       void* spare);

/// Writes lanes to dense memory of the given type.
void store_lanes(DType dtype, std::byte* data, const void* lanes, int64_t count);

}  // namespace bivy::cpu
