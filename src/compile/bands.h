#pragma once

#include "compile/lower.h"

namespace bivy {

/// Gathers steps into bands for `threads` to share, wherever that keeps at least `least_bytes` from leaving the cache.
/// A softmax or a whole attention layer then makes one pass over memory, and has no barrier within it.
void form_bands(Lowered& lowered, int threads, int64_t least_bytes);

}  // namespace bivy
