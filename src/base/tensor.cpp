#include "base/tensor.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

#include <cstdlib>
#include <utility>

namespace bivy {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 46;
constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      throw InputError("no tensor can have the shape [{}].", fmt::join(shape, ", "));
    }
  }
  return count;
}

Extents row_major_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

std::string to_string(const Extents& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::shared_ptr<std::byte> allocate_aligned(size_t bytes) {
  const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max(bytes, kCacheLine)) != 0) {
    throw Error("out of memory: {} more bytes were needed. Use a smaller model or batch, or more --memory.", bytes);
  }
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), std::free};
}

Tensor::Tensor(DType dtype, Extents shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      memory_(allocate_aligned(static_cast<size_t>(size_) * size_of(dtype))) {
  std::ranges::fill(bytes(), std::byte{0});
}

Tensor::Tensor(DType dtype, Extents shape, std::shared_ptr<std::byte> memory)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), memory_(std::move(memory)) {}

Tensor Tensor::scalar(DType dtype, double value) {
  Tensor tensor(dtype, {});
  with_type(dtype, [&]<typename T>(T) { tensor.values<T>()[0] = static_cast<T>(value); });
  return tensor;
}

double Tensor::at(int64_t position) const {
  BIVY_CHECK(position >= 0 && position < size_);
  return with_type(dtype_, [&]<typename T>(T) { return static_cast<double>(values<T>()[position]); });
}

Tensor Tensor::slice_rows(int64_t first, int64_t count) const {
  BIVY_CHECK(first >= 0 && count >= 0 && first + count <= rows());
  Extents shape = shape_;
  shape[0] = count;
  const size_t row_bytes = element_count(std::span(shape_).subspan(1)) * size_of(dtype_);
  return {dtype_, std::move(shape), std::shared_ptr<std::byte>(memory_, memory_.get() + (first * row_bytes))};
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_, allocate_aligned(bytes().size()));
  std::ranges::copy(bytes(), copy.bytes().begin());
  return copy;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ && std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace bivy
