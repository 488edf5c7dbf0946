#pragma once

#include "compile/lower.h"

namespace bivy {

/// Lands the updates in their variables and lays the temporaries out in one arena. With `reuse`, steps write in place
/// where nothing needs the old contents, and temporaries whose lives do not overlap share memory.
Plan plan_memory(Lowered lowered, bool reuse);

}  // namespace bivy
