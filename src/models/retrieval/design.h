#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/model.h"
#include "models/retrieval/ids.h"
#include "models/retrieval/side.h"

namespace bivy::models::retrieval {

inline constexpr std::string_view kKindName = "retrieval";

/// All that the towers' graph is made from, and the size of what the model knows.
struct Design {
  /// A model of another kind is an InputError that names `path`.
  static Design of(const Model& model, std::string_view path = "the job");
  static Design parse(std::string_view text);
  std::string to_string() const;

  /// With its graph. `header` is that of the events.
  Model model(const Header& header) const;
  std::vector<std::string> files() const;

  IdColumn user;
  IdColumn item;
  /// Empty if the rows' order is their time.
  std::string time;
  SideColumns user_side;
  SideColumns item_side;

  int64_t dim = 0;
  /// How many of a user's latest items the tower sees.
  int64_t history = 0;
  double dropout = 0;
  bool corrects_sampling = true;
  /// Whether the finished model gets an index of its items.
  bool is_indexed = false;
  /// An item that no one has had for this many steps is forgotten. 0 for never.
  int64_t evict_after = 0;

  int64_t items = 0;
  int64_t users = 0;
  /// The items that each user has had, added up.
  int64_t pairs = 0;
  /// Of the users. It is a power of two.
  int64_t shards = 1;
  /// The number of the snapshot that has all those, and of the one that it added events to, or -1. They differ by the
  /// steps between them.
  int64_t snapshot = 0;
  int64_t base = -1;

  /// The snapshot's files: the items and each shard of users as they once were, and then what each later stretch added.
  std::vector<std::string> whole;
  std::vector<std::string> increments;
  /// The pairs that those hold. A user who has changed is there more than once.
  int64_t stored_pairs = 0;
};

}  // namespace bivy::models::retrieval
