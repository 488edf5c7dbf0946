#pragma once

#include <optional>
#include <span>
#include <string_view>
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
  };
  /// Of the events that were counted last.
  const Tally& latest() const { return latest_; }
  /// Adds to the items' popularity, in which earlier events then count for less.
  void count(Tally tally);
  /// The logarithm of each item's popularity over the mean. One that is described, and that no one has had, gets 0.
  std::vector<float> log_popularity(bool with_held_out) const;
  bool has_been_had(int64_t item) const { return popularity_[item] > 0; }
  /// What an earlier event with the item counts for, on average. A new one counts for 1.
  double freshness(int64_t item) const { return has_been_had(item) ? popularity_[item] / times_had_[item] : 0; }
  double mean_freshness() const;
  /// How many events all the earlier ones will count for, once there have been that many more.
  double remembered_after(double events) const;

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
  /// The share of the popularity that is left after that many events.
  double kept_after(double events) const;

  int64_t side_width_;
  Ragged<char> ids_;
  std::vector<int64_t> keys_;
  features::TextMap<int32_t> numbers_;
  std::vector<float> side_;
  std::vector<float> popularity_;
  /// What the popularity would be if nothing faded.
  std::vector<float> times_had_;
  /// The steps since the end of the last stretch in which someone had the item.
  std::vector<int64_t> idle_steps_;
  Tally latest_;
};

}  // namespace bivy::models::retrieval
