#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/loader/cache.h"
#include "models/retrieval/snapshot.h"

// From the events of a shard's users to rows to train on. A row is an item that was new to its user, with what the user
// had before it.
namespace bivy::models::retrieval {

// The tensors of those rows, beside the towers' kHistory, kUserSide and kItem.

/// A random number, which picks a negative.
inline constexpr const char* kDraw = "draw";
/// In place of all but kItem, a held-out row has where its user is: see Snapshot::cases_part.
inline constexpr const char* kCaseShard = "shard";
inline constexpr const char* kCase = "case";

/// What an event's record holds in a spill, under its user's id.
std::string event_record(const features::Readings& time, std::string_view item);

struct GroupingPlan {
  /// Spills in the snapshot's folder: of events, and of users' side columns.
  std::vector<std::string> events;
  std::vector<std::string> users;
  /// Which reading of the times holds. With -1, each user's events are put in a random order.
  int64_t time_reading = 0;
  /// The share of each user's events to hold out.
  double held_out = 0;
  uint64_t seed = 0;
};

struct GroupedShard {
  data::CacheFile rows;
  data::CacheFile valid_rows;
  int64_t users = 0;
  int64_t pairs = 0;
  /// The items of those rows.
  std::vector<int32_t> trained;
  std::vector<int32_t> held_out;
};

/// Adds the events to the users of the design's base, and writes that shard of its snapshot.
GroupedShard group_shard(const Design& design, const Catalogue& catalogue, const GroupingPlan& plan, int64_t shard,
                         const std::string& cache, const std::function<void()>& check_in);

}  // namespace bivy::models::retrieval
