#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/loader/cache.h"
#include "models/retrieval/snapshot_store.h"

// From the events of a shard's users to rows to train on. A row is an item that was new to its user, with what the user
// had before it.
namespace bivy::models::retrieval {

// The tensors of those rows, beside the towers' kHistory, kUserSide and kItem.

/// A random number, which picks a negative.
inline constexpr const char* kDraw = "draw";
/// In place of all but kItem, a held-out row has where its user is: see cases_in.
inline constexpr const char* kCaseShard = "shard";
inline constexpr const char* kCase = "case";

/// In the cache: the held-out events of a shard, each as its user was just before it.
std::string cases_in(const std::string& cache, int64_t shard);

/// What an event's record holds in a spill, under its user's id.
std::string event_record(const features::Readings& time, std::string_view item);

struct GroupingPlan {
  /// Spills in the cache: of events, and of users' side columns.
  std::vector<std::string> events;
  std::vector<std::string> users;
  /// Which reading of the times holds. With -1, each user's events are put in a random order.
  int64_t time_reading = 0;
  /// The share of each user's events to hold out.
  double held_out = 0;
  uint64_t seed = 0;
  /// Whether to give only the users who have had events.
  bool is_increment = false;
  /// The most earlier events to train on again, for each new row.
  double replay = 0;
};

using VisitEvent = std::function<void(std::string_view user, double time, std::string_view item)>;
/// Goes through the plan's events whose users are in those slots.
void each_event(const GroupingPlan& plan, Range slots, const std::string& cache, const std::function<void()>& check_in,
                const VisitEvent& visit);

/// What a design's events are added to.
struct Foundation {
  /// Its base, if it has one, is in the cache.
  Foundation(const Design& design, const std::string& cache);

  std::optional<Snapshot> base;
  /// Without the items that are now forgotten.
  Catalogue catalogue;
  /// See Catalogue::forget_idle.
  std::vector<int32_t> new_numbers;
  /// For each item, whether the events that are being added have it.
  std::vector<int32_t> is_met;
};

struct GroupedShard {
  data::CacheFile rows;
  data::CacheFile valid_rows;
  /// All of the shard's, or of an increment those who have changed.
  Users users;
  /// How many users and pairs the shard now has.
  int64_t user_count = 0;
  int64_t pairs = 0;
  /// The items that count for each part of a Catalogue::Tally.
  std::vector<int32_t> trained;
  std::vector<int32_t> held_out;
  std::vector<int32_t> replayed;
  std::vector<int32_t> first_had;
};

/// Adds the events to the users of the base. The foundation must have been given the new items, and `is_met`.
GroupedShard group_shard(const Design& design, const Foundation& foundation, const GroupingPlan& plan, int64_t shard,
                         const std::string& cache, const std::function<void()>& check_in);

}  // namespace bivy::models::retrieval
