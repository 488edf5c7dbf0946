#pragma once

#include <string>
#include <string_view>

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

  int64_t items = 0;
  int64_t users = 0;
  /// The items that each user has had, added up.
  int64_t pairs = 0;
  /// Of the users. It is a power of two.
  int64_t shards = 1;
  /// The number of the snapshot that has all those, and of the one that it added events to, or -1.
  int64_t snapshot = 0;
  int64_t base = -1;
};

}  // namespace bivy::models::retrieval
