#pragma once

#include <optional>
#include <vector>

#include "base/bfloat16.h"
#include "graph/node.h"

namespace bivy {

/// A first axis whose length is known only at run time: `factor` times the length in `slot`.
struct LiveLength {
  int slot = 0;
  int64_t factor = 1;

  friend bool operator==(const LiveLength&, const LiveLength&) = default;
};

/// Where a value's elements lie in one of a plan's buffers.
struct View {
  int buffer = 0;
  DType dtype = DType::Float32;
  /// With a run-time length, the first extent is its bound.
  Extents shape;
  /// These two count elements.
  Extents strides;
  int64_t offset = 0;
  std::optional<LiveLength> live;
  /// Every run finds the same elements at the same address.
  bool constant = false;
  /// Its floats are kept as bfloat16.
  bool narrow = false;

  int64_t size() const { return element_count(shape); }
  size_t element_bytes() const { return narrow ? sizeof(BFloat16) : size_of(dtype); }
  size_t bytes() const { return size() * element_bytes(); }
  /// Row-major and without gaps.
  bool dense() const;

  friend bool operator==(const View&, const View&) = default;
};

struct Run {
  int64_t length;
  int64_t stride;
};

/// The fewest axes that walk the view's elements in the same order, innermost first. There is at least one.
std::vector<Run> runs_of(const View& view);

/// `input` as the view op `node` rearranges it into `shape`. Nothing if strides cannot express that.
std::optional<View> rearrange(const View& input, const Node& node, const Extents& shape);

}  // namespace bivy
