#pragma once

#include <string>
#include <vector>

#include "params/layout.h"

namespace bivy::params {

/// Where rows of a table enter a cut graph.
struct Lookup {
  std::string table;
  Value ids;
  /// An input: the rows themselves, or their positions among the working rows.
  Value rows;

  const std::string& input() const { return rows.node().get<std::string>("name"); }
};

/// A model as a worker runs it: without the tables, and with an input in place of each lookup.
struct Cut {
  /// Those that these outputs need.
  std::vector<Lookup> lookups_for(const std::vector<std::string>& outputs) const;

  Graph graph;
  std::vector<Lookup> lookups;
};

/// With `in_parts`, a worker runs its rows as a batch of their own. Random ops then count from optim::kFirstRow, and so
/// give each row the numbers that it would have had in the whole batch. A loss that is a sum is scaled up to that of
/// the whole batch, since the parts are averaged.
Cut cut_at_tables(const Layout& layout, bool in_parts);

/// At the keyed tables alone.
Cut cut_at_keys(const Graph& model);
/// The same, but each gives way to a plain table of its name, which has room for the working rows of a batch so long.
Cut cut_to_working_rows(const Graph& model, int64_t batch);

/// How many ids a lookup has for each row of the batch.
int64_t ids_for_row(const Shape& ids);

}  // namespace bivy::params
