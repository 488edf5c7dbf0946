#pragma once

#include <string>

#include "compile/plan.h"

namespace bivy {

/// What a step asks of the machine. Run-time lengths count at their bounds.
struct Cost {
  /// Two for each multiply-add of a product, and one for each op of a loop on each element.
  double operations = 0;
  /// Each element that it reads or writes, once.
  double bytes = 0;
};

Cost cost_of(const Step& step);

/// How many elements a view has, not counting those that a broadcast repeats.
int64_t distinct_elements(const View& view);

/// A few words for a profile, such as "matmul 256x784x512" or "add relu 256x512".
std::string describe(const Step& step);

}  // namespace bivy
