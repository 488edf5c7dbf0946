#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"

namespace bivy {

/// A concrete shape, or the strides that go with one.
using Extents = std::vector<int64_t>;

/// The product of `shape`. Refuses a negative extent, and a count that no machine could hold.
int64_t element_count(std::span<const int64_t> shape);
Extents row_major_strides(const Extents& shape);
std::string to_string(const Extents& shape);

/// Uninitialised memory, aligned to a cache line, on huge pages when it is large.
std::shared_ptr<std::byte> allocate_aligned(size_t bytes);

/// A dense row-major array. Copies share their memory; `clone` does not.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType dtype, Extents shape);
  /// A view of `memory`, which must hold the whole shape. Use shared_ptr's aliasing constructor to keep its owner.
  Tensor(DType dtype, Extents shape, std::shared_ptr<std::byte> memory);

  template <typename T>
  static Tensor of(Extents shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    BIVY_CHECK(static_cast<size_t>(tensor.size()) == values.size());
    std::ranges::copy(values, tensor.values<T>().begin());
    return tensor;
  }
  static Tensor scalar(DType dtype, double value);

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  int64_t size() const { return size_; }
  /// The extent of the first axis.
  int64_t rows() const { return shape_.at(0); }
  std::span<std::byte> bytes() const { return {memory_.get(), static_cast<size_t>(size_) * size_of(dtype_)}; }

  template <typename T>
  std::span<T> values() const {
    BIVY_CHECK(dtype_ == dtype_of<T>());
    return {reinterpret_cast<T*>(memory_.get()), static_cast<size_t>(size_)};
  }
  /// One element of any type, by its row-major position.
  double at(int64_t position) const;

  /// A view of `count` rows from `first` on.
  Tensor slice_rows(int64_t first, int64_t count) const;
  Tensor clone() const;

  /// Same type, same shape, same bytes.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  DType dtype_ = DType::Float32;
  Extents shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> memory_;
};

/// Tensors by name: a batch of rows, a graph's feeds, a model's weights.
using TensorMap = std::map<std::string, Tensor, std::less<>>;

}  // namespace bivy
