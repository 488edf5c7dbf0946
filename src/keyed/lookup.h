#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/graph.h"

// How a graph has a keyed table: one that maps a 64-bit key to a row, and grows as training meets new keys.
//
// It is a lazy variable that is declared with no rows, and is only ever the table of a take. The keys must be hashes,
// and must follow from the graph's inputs alone. Such a graph cannot run as it is: see params/cut.h.
namespace bivy::keyed {

/// For padding. It never gets a row.
inline constexpr int64_t kNoKey = 0;

/// Which keys have rows.
struct Policy {
  /// How often training must have seen a key.
  int64_t admit_after = 1;
  /// A key that this many steps have not seen is forgotten. 0 for never.
  int64_t evict_after = 0;
  /// Of the table over all its holders. 0 for no limit.
  int64_t max_bytes = 0;
};
/// By the tables' names. One that is not here has the defaults.
using Policies = std::map<std::string, Policy, std::less<>>;

bool is_keyed(const Variable& variable);
std::set<std::string, std::less<>> tables_in(const Graph& graph);

/// As nn::embedding, for int64 keys whose first axis is the batch. A key without a row gives zeros.
Value embedding(const std::string& name, const Value& keys, int64_t width, const Initializer& initializer);

}  // namespace bivy::keyed
