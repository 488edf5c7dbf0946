#pragma once

#include <filesystem>

namespace bivy::launch {

/// The file to run for another copy of this program. It is one folder below the root of its installation.
std::filesystem::path this_program();

}  // namespace bivy::launch
