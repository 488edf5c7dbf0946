#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "features/text_map.h"
#include "models/retrieval/design.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {

/// Every item. One keeps its number until some are forgotten.
class Catalogue {
 public:
  /// Without items.
  explicit Catalogue(int64_t side_width) : side_width_(side_width) {}
  Catalogue(const TensorSources& tensors, int64_t side_width);
  TensorMap to_tensors() const;

  int64_t size() const { return ids_.size(); }
  std::string_view id(int64_t item) const { return ids_.text(item); }
  std::optional<int32_t> find(std::string_view id) const;
  /// Its number, which is the next if it is new.
  int32_t add(std::string_view id);
  /// The ids from that number on, and adding such ids.
  TensorMap ids_from(int64_t first) const;
  void add_ids(const TensorSources& tensors);
  /// The keys of these items' rows in the towers' tables. -1 gives the key of no row.
  Tensor keys_of(const Tensor& items) const;

  void describe(int32_t item, std::span<const float> side);
  /// The side columns of each of these, along a new last axis. -1 gives zeros.
  Tensor side_of(const Tensor& items) const;

  /// How often each item was a new one for its user, among some events.
  struct Tally {
    std::vector<float> trained;
    std::vector<float> held_out;
    /// Among earlier events, which are trained on again beside those. They add nothing to its popularity.
    std::vector<float> replayed;
    /// Of `trained` and `held_out`, those whose user had not had the item before these events.
    std::vector<float> first_had;
  };
  /// Of the events that were counted last.
  const Tally& latest() const { return latest_; }
  /// Adds to the items' popularity, in which earlier events then count for less.
  void count(Tally tally);
  /// The logarithm of each item's popularity over the mean. One that is described, and that no one has had, gets 0.
  std::vector<float> log_popularity(bool with_held_out) const;
  bool has_been_had(int64_t item) const { return popularity_[item] > 0; }
  /// The item's popularity, for each user who has had it.
  double freshness(int64_t item) const { return holders_[item] > 0 ? popularity_[item] / holders_[item] : 0; }
  /// How many events the item's popularity has foretold since its last, if that many more for each unit of popularity
  /// bring it none.
  double missed_events(int64_t item, double more) const { return missed_[item] + (more * popularity_[item]); }
  /// Of all the items.
  double popularity() const;
  /// The share of it that is left after that many more events.
  double kept_after(double events) const;

  /// The events that were counted last have been trained on, in that many steps.
  void pass(int64_t steps);
  /// Removes the items that no one has had for `steps`, once one of them has waited a quarter as long again. Gives each
  /// item's new number, or -1. Empty if none has gone.
  std::vector<int32_t> forget_idle(int64_t steps);

  /// What has happened since it had `earlier_size` items: `steps` passed, ids were added, and events were counted.
  TensorMap increment(int64_t earlier_size, int64_t steps) const;
  void apply(const TensorSources& increment);

 private:
  std::span<const float> side(int64_t item) const { return std::span(side_).subspan(item * side_width_, side_width_); }

  int64_t side_width_;
  Ragged<char> ids_;
  std::vector<int64_t> keys_;
  features::TextMap<int32_t> numbers_;
  std::vector<float> side_;
  std::vector<float> popularity_;
  /// How many users have had each.
  std::vector<float> holders_;
  /// See missed_events.
  std::vector<float> missed_;
  /// The steps since the end of the last stretch in which someone had the item.
  std::vector<int64_t> idle_steps_;
  Tally latest_;
};

/// With the names that they are stored and sent under.
inline constexpr auto kTallyParts = std::to_array<std::pair<const char*, std::vector<float> Catalogue::Tally::*>>(
    {{"trained", &Catalogue::Tally::trained},
     {"held_out", &Catalogue::Tally::held_out},
     {"replayed", &Catalogue::Tally::replayed},
     {"first_had", &Catalogue::Tally::first_had}});

}  // namespace bivy::models::retrieval
