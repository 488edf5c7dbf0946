#include "xla/accelerator.h"

namespace bivy::xla {

const DeviceBuffer& Accelerator::variable(const std::byte* place) {
  Variable& kept = variables_.at(place);
  if (!kept.device) kept.device = client_->shared_copy(kept.host);
  return kept.device;
}

void Accelerator::set_variable(const std::byte* place, DeviceBuffer value) {
  Variable& kept = variables_.at(place);
  kept.device = std::move(value);
  kept.changed = true;
}

void Accelerator::settle() {
  for (auto& [place, kept] : variables_) {
    if (kept.changed) client_->download(kept.device, kept.host.shape().size(), kept.host.bytes());
    kept = {kept.host};
  }
}

DeviceBuffer Accelerator::copy_of(DType dtype, const Extents& shape, const std::byte* data) const {
  const auto found = staged_.find(data);
  if (found != staged_.end() && found->second.host.dtype() == dtype && found->second.host.shape() == shape) {
    return found->second.device;
  }
  return client_->upload(dtype, shape, data);
}

void Accelerator::stage(const TensorMap& feeds) {
  staged_.clear();
  for (const auto& [name, feed] : feeds) {
    staged_[feed.bytes().data()] = {feed, client_->upload(feed.dtype(), feed.shape(), feed.bytes().data())};
  }
}

}  // namespace bivy::xla
