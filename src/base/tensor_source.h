#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/range.h"
#include "base/tensor.h"

namespace bivy {

/// A tensor that may be elsewhere, and too large to hold. It is read some rows at a time. A scalar is one row.
struct TensorSource {
  /// Gives these rows, for reading only.
  using Read = std::function<Tensor(Range rows)>;

  TensorSource(DType type, Extents extents, Read reader);
  /// Its rows are views.
  explicit TensorSource(const Tensor& tensor);

  int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  int64_t bytes() const { return element_count(shape) * static_cast<int64_t>(size_of(dtype)); }
  Extents shape_of_rows(int64_t count) const;

  /// `range` in parts of a few megabytes.
  std::vector<Range> parts(Range range) const;
  /// The caller's own copy, made part by part.
  Tensor copy(Range range) const;
  Tensor copy() const { return copy({0, rows()}); }

  DType dtype;
  Extents shape;
  Read read;
};

using TensorSources = std::map<std::string, TensorSource, std::less<>>;

TensorSources sources_of(const TensorMap& tensors);
TensorMap copy_all(const TensorSources& sources);

}  // namespace bivy
