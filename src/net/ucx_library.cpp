#include "net/ucx_library.h"

#include <cstdlib>

namespace bivy::net {
namespace {

// UCX reads these as it loads. They are set before `main`, since setenv is unsafe once there are threads.
[[gnu::constructor]] void set_ucx_defaults() {
  setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 0);  // The hooks serve only to register memory with devices.
  setenv("UCX_DEBUG_SIGNO", "0", 0);            // Or SIGHUP would turn on its debug log, and not end the process.
  setenv("UCX_MODULES", "none", 0);             // Shared memory is built in. The modules probe GPUs and RDMA devices.
}

}  // namespace

const UcxLibrary* UcxLibrary::load() {
  static const UcxLibrary library;
  return library.complete_ ? &library : nullptr;
}

}  // namespace bivy::net
