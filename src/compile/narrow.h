#pragma once

#include "compile/lower.h"

namespace bivy {

/// Keeps two kinds of value as bfloat16, in half the memory, where all the kernels that touch them can. One is what
/// only products read, or a ReLU's gradient for its sign. The other is any activation or gradient that can spare its
/// digits: see digits.h. Below `least_bytes`, it does so only where no result changes.
void narrow_activations(Lowered& lowered, const Backend& backend, size_t least_bytes);

}  // namespace bivy
