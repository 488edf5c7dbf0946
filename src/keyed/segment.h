#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/range.h"

// A keyed table outside of training is a series of segments. Each says what has changed in some buckets since the one
// before it, and is a few tensors, called its parts. Their names sort in the order in which the segments apply.
namespace bivy::keyed {

/// Keys fall into buckets by their first byte. A server holds whole buckets, and each bucket evicts on its own, so
/// nothing depends on the number of servers.
inline constexpr int64_t kBuckets = 256;
inline constexpr Range kAllBuckets = {0, kBuckets};

/// It rises with the key.
constexpr int64_t bucket_of(int64_t key) { return (key >> 56) + (kBuckets / 2); }

// The parts that a model needs: rising int64 keys, their rows, and the keys that have gone, which apply first.
inline constexpr const char* kKeys = "keys";
inline constexpr const char* kRows = "rows";
inline constexpr const char* kRemoved = "removed";
// Those that only training needs. The first two are of the same keys, and the rest of keys that are not admitted yet.
inline constexpr const char* kState = "state";
inline constexpr const char* kSeen = "seen";
inline constexpr const char* kWaitingKeys = "waiting_keys";
inline constexpr const char* kSightings = "sightings";
inline constexpr const char* kWaitingSeen = "waiting_seen";

constexpr bool is_for_model(std::string_view part) { return part == kKeys || part == kRows || part == kRemoved; }

/// Begins the names of the segments that hold the best weights so far.
inline constexpr std::string_view kBestPrefix = "best/";

/// Such as "user.weight/keyed/0000000100-000-064/rows".
struct PartName {
  /// Nothing for any other tensor's name.
  static std::optional<PartName> parse(std::string_view name);
  std::string text() const;

  bool is_best = false;
  std::string table;
  int64_t step = 0;
  Range buckets;
  std::string part;
};

/// The name of a segment's other part.
std::string beside(std::string_view name, std::string_view part);

}  // namespace bivy::keyed
