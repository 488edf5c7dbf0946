#include "base/tensor_source.h"

#include <utility>

namespace bivy {

TensorSource::TensorSource(DType type, Extents extents, Read reader)
    : dtype(type), shape(std::move(extents)), read(std::move(reader)) {}

TensorSource::TensorSource(const Tensor& tensor)
    : TensorSource(tensor.dtype(), tensor.shape(), [tensor](Range range) {
        return tensor.shape().empty() ? tensor : tensor.slice_rows(range.begin, range.size());
      }) {}

Extents TensorSource::shape_of_rows(int64_t count) const {
  Extents part = shape;
  if (!part.empty()) part[0] = count;
  return part;
}

std::vector<Range> TensorSource::parts(Range range) const {
  constexpr int64_t kPartBytes = int64_t{8} << 20;
  std::vector<Range> cut;
  if (bytes() == 0) return cut;
  const int64_t at_once = std::max<int64_t>(kPartBytes / (bytes() / rows()), 1);
  for (int64_t first = range.begin; first < range.end; first += at_once) {
    cut.push_back({first, std::min(first + at_once, range.end)});
  }
  return cut;
}

Tensor TensorSource::copy(Range range) const {
  BIVY_CHECK(range.begin >= 0 && range.size() >= 0 && range.end <= rows());
  const Extents wanted = shape_of_rows(range.size());
  Tensor own(dtype, wanted, allocate_aligned(element_count(wanted) * size_of(dtype)));
  auto next = own.bytes().begin();
  for (const Range part : parts(range)) next = std::ranges::copy(read(part).bytes(), next).out;
  return own;
}

TensorSources sources_of(const TensorMap& tensors) { return {tensors.begin(), tensors.end()}; }

TensorMap copy_all(const TensorSources& sources) {
  TensorMap tensors;
  for (const auto& [name, source] : sources) tensors.emplace(name, source.copy());
  return tensors;
}

}  // namespace bivy
