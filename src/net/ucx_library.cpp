#include "net/ucx_library.h"

#include <cstdlib>
#include <filesystem>
#include <string>

namespace bivy::net {
namespace {

// libibverbs looks for its drivers where it was built. An installed Bivy carries them, and must say where.
void name_carried_drivers() {
  std::error_code none;
  std::filesystem::path prefix = std::filesystem::read_symlink("/proc/self/exe", none);
  // The program is two levels below the prefix, and the bundle's own loader five.
  for (int level = prefix.filename() == "ld.so" ? 5 : 2; level > 0; --level) prefix = prefix.parent_path();
  std::string drivers;
  for (const auto& file : std::filesystem::directory_iterator(prefix / "lib/bivy/deps/libibverbs", none)) {
    const std::string path = file.path();
    drivers += (drivers.empty() ? "" : ":") + path.substr(0, path.rfind("-rdmav"));
  }
  if (!drivers.empty()) setenv("RDMAV_DRIVERS", drivers.c_str(), 1);
}

// UCX reads these as it loads. They are set before `main`, since setenv is unsafe once there are threads.
[[gnu::constructor]] void set_ucx_defaults() {
  setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 0);  // The hooks serve only to register memory with devices.
  setenv("UCX_DEBUG_SIGNO", "0", 0);            // Or SIGHUP would turn on its debug log, and not end the process.
  setenv("UCX_MODULES", "none", 0);             // Shared memory is built in. The modules probe GPUs and RDMA devices.
  name_carried_drivers();
}

}  // namespace

const UcxLibrary* UcxLibrary::load() {
  static const UcxLibrary library;
  return library.complete_ ? &library : nullptr;
}

void UcxLibrary::allow_rdma() const { set_option_("MODULES", "ib,mlx5"); }

}  // namespace bivy::net
