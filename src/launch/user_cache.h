#pragma once

#include <filesystem>
#include <string_view>

namespace bivy::launch {

/// A folder of that name for what Bivy keeps between commands. What it holds is trusted, so it is the user's own.
std::filesystem::path user_cache(std::string_view name);

}  // namespace bivy::launch
