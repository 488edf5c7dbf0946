#include "keyed/working_set.h"

#include <absl/container/flat_hash_map.h>

namespace bivy::keyed {

struct WorkingSet::Positions : absl::flat_hash_map<int64_t, int64_t> {};

WorkingSet::WorkingSet() : positions_(std::make_unique<Positions>()) {}

WorkingSet::~WorkingSet() = default;

void WorkingSet::clear() {
  positions_->erase(positions_->begin(), positions_->end());  // which keeps its memory
  keys_.clear();
  sightings_.clear();
}

void WorkingSet::add(std::span<int64_t> keys, std::span<const int32_t> sightings) {
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto [entry, is_new] = positions_->try_emplace(keys[i], std::ssize(keys_));
    if (is_new) {
      keys_.push_back(keys[i]);
      sightings_.push_back(0);
    }
    keys[i] = entry->second;
    sightings_[entry->second] += sightings.empty() ? 1 : sightings[i];
  }
}

}  // namespace bivy::keyed
