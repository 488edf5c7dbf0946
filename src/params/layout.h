#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/range.h"
#include "graph/graph.h"
#include "keyed/segment.h"

namespace bivy::params {

/// The best weights so far have their variables' names after this.
inline constexpr std::string_view kBest = keyed::kBestPrefix;

/// Which of a model's variables are on which servers. Every process works it out alike.
///
/// A table is cut into equal runs of rows, one for each server. It is a lazy or large variable that the model only
/// looks up, by ids that come from the batch alone. A keyed table is cut into equal runs of buckets.
class Layout {
 public:
  /// With `holds_all`, every other weight goes whole to one server. Otherwise the workers keep those.
  Layout(Graph model, int servers, bool holds_all);

  const Graph& model() const { return model_; }
  int servers() const { return servers_; }
  const std::set<std::string, std::less<>>& tables() const { return tables_; }
  /// The server of each.
  const std::map<std::string, int, std::less<>>& whole() const { return whole_; }
  bool is_keyed(std::string_view table) const;
  /// Of a plain table, and of all the keyed ones.
  Range rows_on(std::string_view table, int server) const;
  Range buckets_on(int server) const;

  /// The variable that a checkpoint's tensor is, or is the optimizer's state, the best copy or a segment of.
  std::string_view owner_of(std::string_view tensor) const;
  bool serves(std::string_view tensor) const;

 private:
  Graph model_;
  int servers_;
  std::set<std::string, std::less<>> tables_;
  std::map<std::string, int, std::less<>> whole_;
};

/// Refuses a model that does more with a keyed table than look up keys that come from the batch.
void check_keyed_lookups(const Graph& model);

}  // namespace bivy::params
