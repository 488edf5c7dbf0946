#pragma once

#include "compile/lower.h"

namespace bivy {

/// Keeps as bfloat16 each result of a loop whose readers would round it to that, or take only its sign. It then takes
/// half the memory, is rounded once, and gives the same results.
void narrow_activations(Lowered& lowered, const Backend& backend);

}  // namespace bivy
