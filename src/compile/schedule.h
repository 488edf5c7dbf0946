#pragma once

#include <vector>

#include "compile/program.h"

namespace bivy {

/// Nodes that run as one kernel. Sources and views belong to no group: they only say where a kernel reads.
struct Group {
  /// In dependency order. An elementwise node may be in several groups.
  std::vector<int> nodes;
  /// Elementwise ops and reductions over one number of elements. Any other group is a single node.
  bool loop = false;
  /// Of the apply phase, which comes after everything else and alone may change variables.
  bool applies = false;
};

/// Orders a program's work, and if `fuse` is set, gathers chains of elementwise ops and reductions into loops.
std::vector<Group> schedule(const Program& program, bool fuse);

/// Where a value costs less to make again than to store and load, adds its node to each loop that needs it.
void recompute_cheap_values(const Program& program, std::vector<Group>& groups);

/// Whether the value is a broadcast, or a view of one.
bool is_repeated(const Graph& graph, Port port);
/// A loop walks elements in row-major order, so to it a reshape is nothing.
Port behind_reshapes(const Graph& graph, Port port);
/// The value in whose memory `port` lies.
Port behind_views(const Graph& graph, Port port);

}  // namespace bivy
