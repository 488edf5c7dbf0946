#pragma once

#include <vector>

#include "compile/backend.h"
#include "compile/schedule.h"

namespace bivy {

/// A variable's next value, still in a dense temporary.
struct PendingUpdate {
  View variable;
  View value;
};

struct Lowered {
  /// Each value has a buffer of its own, and no step writes a variable.
  Plan plan;
  std::vector<PendingUpdate> updates;

  /// For each buffer, how many inputs, fetches and updates lie in it.
  std::vector<int> readers() const;
};

/// Turns a specialised program's groups into steps over views.
Lowered lower(const Program& program, const std::vector<Group>& groups, const Backend& backend);

}  // namespace bivy
