#pragma once

#include <string_view>

namespace bivy {

/// One of the libraries that are built from rust/. It stays loaded until the process ends.
class Crate {
 public:
  /// Opens libbivy_NAME.so. If this Bivy was built without it, that is an Error which says how to add it.
  explicit Crate(std::string_view name);

  /// Opens each that is there, for a process whose files are about to be removed.
  static void load_all();

  template <typename Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* library_;
};

}  // namespace bivy
