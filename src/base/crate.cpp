#include "base/crate.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"

namespace bivy {

Crate::Crate(std::string_view name)
    : library_(dlopen(fmt::format("libbivy_{}.so", name).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) {
    throw Error("cannot load the library {}: {}. Install Bivy again, or in a checkout run `make`.", name, dlerror());
  }
}

void* Crate::address_of(const char* name) const {
  void* const address = dlsym(library_, name);
  if (address == nullptr) {
    throw Error("a library of Bivy's lacks {}. Install Bivy again, or in a checkout run `make`.", name);
  }
  return address;
}

}  // namespace bivy
