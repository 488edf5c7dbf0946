#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "xla/pjrt.h"

namespace bivy::xla {

/// What a bundle must carry for the device "gpu" or "xla", by their names in its folder device/. For "gpu" they are
/// NVIDIA's plugin and the CUDA libraries, and their absence is an InputError that says what to install. For "xla" it
/// is the plugin, unless only the nodes have that.
std::map<std::string, std::filesystem::path> files_of_device(std::string_view kind);

/// The GPUs that NVIDIA's driver shows this process, by names that hold for the whole host. No driver, or no GPU, is an
/// InputError.
std::vector<std::string> visible_gpus();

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
