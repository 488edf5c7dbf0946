#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/retrieval/catalogue.h"
#include "models/retrieval/users.h"

// The items and the users as they are after some events. That is a *whole*, which has a part for the items and one for
// each shard of users, and then *increments*, whose parts hold what a stretch of a stream has changed.
namespace bivy::models::retrieval {

inline constexpr const char* kItemsPart = "items";
std::string users_part(int64_t shard);
std::string in_increment(size_t increment, std::string_view part);

/// One part among a model's tensors, and its tensors under the names that they have there.
TensorSources part_of(const TensorSources& weights, std::string_view part);
TensorMap as_part(std::string_view part, const TensorMap& tensors);
/// All but the parts.
TensorSources towers_among(TensorSources weights);

class Snapshot {
 public:
  /// Gives the tensors of the whole's file for a shard.
  using OpenShard = std::function<TensorSources(int64_t shard)>;

  /// Without `open_shard`, `tensors` has every part.
  Snapshot(Design design, TensorSources tensors, OpenShard open_shard = nullptr);

  const Design& design() const { return design_; }
  Catalogue catalogue() const;
  Users users(int64_t shard) const;

 private:
  Design design_;
  TensorSources tensors_;
  OpenShard open_shard_;
};

}  // namespace bivy::models::retrieval
