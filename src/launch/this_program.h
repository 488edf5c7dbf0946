#pragma once

#include <filesystem>

namespace bivy::launch {

/// The file to run for another copy of this program. It is one folder below the root of its installation.
std::filesystem::path this_program();
/// The `bivy` program: this one or, in a user's program, the one that was installed with the library.
std::filesystem::path installed_program();

}  // namespace bivy::launch
