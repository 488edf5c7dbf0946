#pragma once

#include "compile/backend.h"
#include "compile/program.h"

namespace bivy {

/// Turning an optimisation off changes results by rounding at most. Tests hold the compiler to that.
struct Optimizations {
  bool simplify = true;
  bool fuse = true;
  bool reuse_memory = true;
};

/// The passes that do not depend on lengths. With `split`, the result is one worker's part of the step.
Program prepare(const Program& program, bool split, const Optimizations& optimizations, bool own_statistics = false);

/// The rest: a prepared program's plan for given lengths.
Plan make_plan(const Program& prepared, const Bindings& lengths, const Backend& backend,
               const Optimizations& optimizations);

}  // namespace bivy
