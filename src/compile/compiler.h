#pragma once

#include "compile/backend.h"
#include "compile/program.h"

namespace bivy {

/// Turning an optimisation off changes results by rounding at most. Tests hold the compiler to that.
struct Optimizations {
  bool simplify = true;
  bool fuse = true;
  bool reuse_memory = true;
  /// Runs neighbouring steps together, on some of their rows at a time.
  bool band = true;
  /// The fewest bytes that a band must keep in the cache. Tests lower it, to reach the pass with small tensors.
  int64_t least_band_bytes = int64_t{256} << 10;
  /// Keeps activations as bfloat16, on a back end whose products round to it.
  bool narrow = true;
  /// A smaller one would stay in the cache anyway. It keeps its digits, unless only matrix products read it.
  size_t least_narrow_bytes = size_t{256} << 10;
  /// Values are computed again, in place of being kept, where that brings a plan's arena down to this.
  size_t most_arena_bytes = SIZE_MAX;
};

/// The choices that do change results.
struct Numerics {
  /// Batch norm standardises each worker's rows by their own statistics, and not by those of the global batch.
  bool own_statistics = false;
  /// Gradients travel between workers as bfloat16.
  bool narrow_wire = false;
};

/// The passes that do not depend on lengths. With `split`, the result is one worker's part of the step.
Program prepare(const Program& program, bool split, const Optimizations& optimizations, const Numerics& numerics = {});

/// The rest: a prepared program's plan for given lengths.
Plan make_plan(const Program& prepared, const Bindings& lengths, const Backend& backend,
               const Optimizations& optimizations, const TensorMap& variables = {});

}  // namespace bivy
