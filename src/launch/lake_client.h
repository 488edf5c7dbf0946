#pragma once

#include <string>

#include "data/table/read_options.h"

namespace bivy::launch {

/// Has lake.py read the table's log, in the user's Python, and gives what it writes.
std::string resolve_lake(const data::LakeTable& table);

}  // namespace bivy::launch
