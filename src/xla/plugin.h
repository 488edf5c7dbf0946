#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "xla/pjrt.h"

namespace bivy::xla {

/// The folder that holds jax_plugins/, with NVIDIA's plugin, and nvidia/, with the CUDA libraries. It is in the bundle,
/// or is a Python's site-packages. Without one, it throws an InputError that says what to install.
std::filesystem::path find_gpu_packages();

/// How many GPUs NVIDIA's driver shows this process. No driver, or no GPU, is an InputError.
int count_gpus();

/// A PJRT plugin. It stays loaded for the life of the process, since its threads do.
class Plugin {
 public:
  /// For the kind "gpu" or "xla". One that is missing, or of the wrong version, is an InputError.
  explicit Plugin(std::string_view kind);

  const std::string& path() const { return path_; }

  /// Calls a function, and gives its arguments as it left them. Throws the plugin's error.
  template <typename Arguments>
  Arguments call(const Arguments& arguments) const {
    Padded<Arguments> padded{{sizeof(padded)}, arguments};
    check(api_->functions[Arguments::kSlot](&padded));
    return padded.arguments;
  }

  /// For destructors, which have no use for an error.
  template <typename Arguments>
  void call_quietly(const Arguments& arguments) const noexcept {
    Padded<Arguments> padded{{sizeof(padded)}, arguments};
    api_->functions[Arguments::kSlot](&padded);
  }

 private:
  template <typename Arguments>
  struct Padded {
    static_assert(sizeof(pjrt::Head) + sizeof(Arguments) == Arguments::kBytes);

    pjrt::Head head;
    Arguments arguments;
    /// The arguments that later versions have added, at their defaults.
    uint64_t later[16] = {};
  };

  void check(pjrt::Error* error) const;

  std::string path_;
  const pjrt::Api* api_;
};

}  // namespace bivy::xla
