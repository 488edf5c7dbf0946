#pragma once

#include <string>
#include <vector>

#include "params/layout.h"

namespace bivy::params {

/// Where rows of a table enter a cut graph.
struct Lookup {
  std::string table;
  Value ids;
  /// An input.
  Value rows;
};

/// A model as a worker runs it: without the tables, and with an input in place of each lookup.
struct Cut {
  Graph graph;
  std::vector<Lookup> lookups;
};

/// With `in_parts`, a worker runs its rows as a batch of their own. Random ops then count from optim::kFirstRow, and so
/// give each row the numbers that it would have had in the whole batch. A loss that is a sum is scaled up to that of
/// the whole batch, since the parts are averaged.
Cut cut_at_tables(const Layout& layout, bool in_parts);

}  // namespace bivy::params
