#pragma once

#include <cstdint>
#include <string_view>

namespace bivy::train {

/// How much of a worker's memory a step may take.
struct MemoryBudget {
  /// By an engine that may end a larger process without a control group to show it.
  int64_t granted = INT64_MAX;
  /// The job's `memory`, if it has one.
  int64_t limit = INT64_MAX;
  /// For a copy of the best weights.
  int64_t set_aside = 0;

  /// What the step should stay within, beyond what it holds already. It leaves some for reading, validating and saving,
  /// and may be below 0.
  int64_t room() const;
  /// Throws unless the process can take `bytes` more, and says how much it needs. `what` needs them.
  void require(int64_t bytes, std::string_view what) const;
};

}  // namespace bivy::train
