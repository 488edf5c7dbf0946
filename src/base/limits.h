#pragma once

#include <cstdint>
#include <filesystem>

namespace bivy {

/// The cores this process may use: its affinity mask, capped by its control group's quota.
/// `root` is where /proc and /sys are found.
int usable_cores(const std::filesystem::path& root = "/");

/// The bytes this process may use: the machine's memory, capped by its control group's limit.
int64_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace bivy
