#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace bivy {

/// A variable's value, which is empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// The first of these variables that is not empty.
inline std::string environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment(name); !value.empty()) return value;
  }
  return "";
}

}  // namespace bivy
