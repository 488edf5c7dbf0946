#include "base/crate.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"

namespace bivy {

namespace {

void* open_crate(std::string_view name) {
  return dlopen(fmt::format("libbivy_{}.so", name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

void Crate::load_all() {
  for (const char* name : {"tokenizers", "usearch"}) open_crate(name);
}

Crate::Crate(std::string_view name) : library_(open_crate(name)) {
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
