#pragma once

#include <nlohmann/json_fwd.hpp>

namespace bivy {

/// Declared only: the full header is slow to compile, so source files that need it include <nlohmann/json.hpp>.
using Json = nlohmann::json;

}  // namespace bivy
