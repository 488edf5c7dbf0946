#pragma once

#include <vector>

#include "compile/program.h"

namespace bivy {

/// Nodes that run as one kernel. Sources and views belong to no group: they only say where a kernel reads.
struct Group {
  /// In dependency order.
  std::vector<int> nodes;
  /// Elementwise ops and reductions over one number of elements. Any other group is a single node.
  bool loop = false;
  /// Of the apply phase, which comes after everything else and alone may change variables.
  bool applies = false;
};

/// Orders a program's work, and if `fuse` is set, gathers chains of elementwise ops and reductions into loops.
std::vector<Group> schedule(const Program& program, bool fuse);

/// A loop walks elements in row-major order, so to it a reshape is nothing.
Port behind_reshapes(const Graph& graph, Port port);
/// The value in whose memory `port` lies.
Port behind_views(const Graph& graph, Port port);

/// A reduction sees its input as [outer, folded, inner].
struct Fold {
  Dim folded = 1;
  Dim inner = 1;

  friend bool operator==(const Fold&, const Fold&) = default;
};
Fold fold_of(const Graph& graph, const Node& reduction);

}  // namespace bivy
