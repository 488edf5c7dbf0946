#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace bivy::keyed {

/// The distinct keys of one step. Their rows make a small plain table, on which the step runs as on any other.
class WorkingSet {
 public:
  WorkingSet();
  ~WorkingSet();
  WorkingSet(const WorkingSet&) = delete;
  WorkingSet& operator=(const WorkingSet&) = delete;

  void clear();
  /// Replaces each key by its position. Each counts as seen once, or as often as `sightings` says.
  void add(std::span<int64_t> keys, std::span<const int32_t> sightings = {});

  /// In the order of their positions.
  std::span<const int64_t> keys() const { return keys_; }
  std::span<const int32_t> sightings() const { return sightings_; }

 private:
  struct Positions;

  std::unique_ptr<Positions> positions_;
  std::vector<int64_t> keys_;
  std::vector<int32_t> sightings_;
};

}  // namespace bivy::keyed
