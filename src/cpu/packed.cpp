#include "cpu/packed.h"

#include <cstring>

namespace bivy::cpu {
namespace {

class PackingOnce final : public Kernel {
 public:
  PackingOnce(std::unique_ptr<Kernel> kernel, const Step& step, PackedConstants& constants)
      : kernel_(std::move(kernel)), step_(step), constants_(constants) {}

  size_t scratch_bytes() const override { return kernel_->scratch_bytes(); }

  void run(const Frame& frame) override {
    if (!packed_) packed_ = constants_.pack(dynamic_cast<SharingKernel&>(*kernel_), frame, step_.inputs[1]);
    kernel_->run(frame);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  const Step& step_;
  PackedConstants& constants_;
  std::shared_ptr<std::byte> packed_;
};

}  // namespace

std::shared_ptr<std::byte> PackedConstants::pack(SharingKernel& kernel, const Frame& frame, const View& input) {
  const size_t bytes = kernel.shared_bytes();
  const Key key{frame.data(input), bytes, kernel.arrangement()};
  std::erase_if(copies_, [](const auto& copy) { return copy.second.expired(); });
  const auto [first, last] = copies_.equal_range(key);
  if (first != last && !key.arrangement.empty()) {
    std::shared_ptr<std::byte> known = first->second.lock();
    kernel.use(known.get());
    return known;
  }

  std::shared_ptr<std::byte> packed = allocate_aligned(bytes);
  std::fill_n(packed.get(), bytes, std::byte{0});
  kernel.prepare(frame, packed.get(), 0, 1);
  const auto same = std::find_if(
      first, last, [&](const auto& copy) { return std::memcmp(packed.get(), copy.second.lock().get(), bytes) == 0; });
  if (same == last) {
    copies_.emplace(key, packed);
  } else {
    packed = same->second.lock();
  }
  kernel.use(packed.get());
  return packed;
}

std::unique_ptr<Kernel> PackedConstants::wrap(std::unique_ptr<Kernel> kernel, const Step& step) {
  const auto* sharing = dynamic_cast<const SharingKernel*>(kernel.get());
  if (sharing == nullptr || !step.inputs[1].constant || sharing->shared_bytes() == 0) return kernel;
  return std::make_unique<PackingOnce>(std::move(kernel), step, *this);
}

}  // namespace bivy::cpu
