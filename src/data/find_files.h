#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/storage.h"

namespace bivy::data {

/// The ordinary files that each file, folder or glob stands for, pattern by pattern and sorted by name within each.
std::vector<FileInfo> find_files(std::span<const std::string> patterns);

}  // namespace bivy::data
