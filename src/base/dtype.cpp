#include "base/dtype.h"

#include <array>

#include "base/error.h"

namespace bivy {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"bool", "int32", "int64", "float32"};

}  // namespace

std::string_view name_of(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

DType dtype_named(std::string_view name) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  throw InputError("\"{}\" is not an element type. Use bool, int32, int64 or float32.", name);
}

}  // namespace bivy
