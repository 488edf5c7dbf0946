#pragma once

#include <map>

#include "cpu/kernels.h"

namespace bivy::cpu {

/// Constant operands in the order that their kernels read them. Plans that would pack one alike share the copy.
class PackedConstants {
 public:
  /// Has `kernel` use such a copy of its second input, which must then live as long as the kernel.
  std::shared_ptr<std::byte> pack(SharingKernel& kernel, const Frame& frame, const View& input);

  /// `kernel`, packing on its first run if that serves it.
  std::unique_ptr<Kernel> wrap(std::unique_ptr<Kernel> kernel, const Step& step);

 private:
  struct Key {
    const std::byte* source;
    size_t bytes;
    Extents arrangement;

    friend auto operator<=>(const Key&, const Key&) = default;
  };

  std::multimap<Key, std::weak_ptr<std::byte>> copies_;
};

}  // namespace bivy::cpu
