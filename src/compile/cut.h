#pragma once

#include <optional>
#include <vector>

#include "compile/plan.h"

namespace bivy {

/// A step on the first of several equal parts of its rows.
struct Cut {
  /// As a shift: the output is a reduction over the rows, to which each part gives a partial result.
  static constexpr int64_t kPartial = -1;

  Step step;
  /// How many elements further each view begins with each part.
  std::vector<int64_t> input_shifts;
  std::vector<int64_t> output_shifts;
};

/// Nothing if the step cannot be cut so, or would then be slow.
std::optional<Cut> cut(const Step& step, int64_t parts);

}  // namespace bivy
