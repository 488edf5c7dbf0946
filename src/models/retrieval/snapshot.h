#pragma once

#include <string>
#include <string_view>

#include "models/retrieval/catalogue.h"
#include "models/retrieval/users.h"

namespace bivy::models::retrieval {

/// A folder with the items and the users as they are after some events. A saved model has the same parts among its
/// tensors, each under a prefix.
class Snapshot {
 public:
  static constexpr const char* kItems = "items";
  static std::string users_part(int64_t shard) { return "users-" + std::to_string(shard); }
  /// Not saved: the items, while their events are being grouped.
  static constexpr const char* kUncountedItems = "uncounted-items";
  /// Not saved: the held-out events of a shard, each as its user was just before it.
  static std::string cases_part(int64_t shard) { return "cases-" + std::to_string(shard); }

  Snapshot(std::string_view parent, int64_t number);
  /// Removes those in `parent` that are after `number`, or more than a few before it.
  static void prune(std::string_view parent, int64_t number);

  const std::string& folder() const { return folder_; }
  TensorSources open(std::string_view part) const;
  void write(std::string_view part, const TensorMap& tensors) const;

  Catalogue catalogue(const Design& design) const { return {open(kItems), design.item_side.width()}; }
  Design design() const;
  /// Makes it whole.
  void write_design(const Design& design) const;
  void copy_to(const Snapshot& other) const;

  /// As a saved model holds it. No file stays open.
  TensorSources as_attachments() const;
  /// Fills it from a saved model.
  void take_from(const Design& design, const TensorSources& weights) const;

 private:
  std::string folder_;
};

/// One part among a saved model's tensors.
TensorSources part_of(const TensorSources& weights, std::string_view part);
std::string name_in_model(std::string_view part, std::string_view tensor);

}  // namespace bivy::models::retrieval
