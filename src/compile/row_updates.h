#pragma once

#include "compile/lower.h"

namespace bivy {

/// Finds each loop between takes and scatters of the same distinct rows, as in a lazy optimizer step, and makes them
/// one RowUpdate. A row of a large table is then fetched once.
void fuse_row_updates(Lowered& lowered);

}  // namespace bivy
