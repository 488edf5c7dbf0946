#pragma once

#include <functional>
#include <span>
#include <string>

#include "data/table/table_file.h"

namespace bivy::data {

/// Gives each remote file that `is_wanted` a copy in the local `folder`. It copies none if `folder` is empty, or if
/// they could take much of the room that the encoded rows will need. Images are left where they are.
void copy_files_here(std::span<TableFile> files, const std::string& folder,
                     const std::function<bool(const TableFile&)>& is_wanted);

}  // namespace bivy::data
