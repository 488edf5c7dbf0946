#pragma once

#include <string>

#include "data/table_file.h"

namespace bivy::data {

/// Sets the file's format and encoding from its first bytes, never from its name, and refuses what is no table.
/// `encoding` is the user's choice, if any. A byte-order mark overrules it.
void detect_format(TableFile& file, const ReadOptions& options);

}  // namespace bivy::data
