#pragma once

#include <optional>
#include <span>

#include "keyed/lookup.h"
#include "keyed/records.h"
#include "keyed/segment.h"

namespace bivy::keyed {

/// A keyed table in training, or the buckets of one that a server holds. All that it holds follows from the keys of
/// each step's whole batch, and not from their order.
class Table {
 public:
  struct Settings {
    Variable variable;
    Policy policy;
    /// The names of the optimizer's variables that have a row for each of the table's.
    std::vector<std::string> states;
    uint64_t seed = 0;
    bool is_frozen = false;
  };

  explicit Table(Settings settings);

  const Settings& settings() const { return settings_; }
  int64_t width() const { return settings_.variable.shape[1]; }
  /// How many keys have rows.
  int64_t size() const;

  /// Writes a row for each key. One that has none gets zeros, or in training its first value if it is about to be
  /// admitted whatever the other workers hold.
  void read(std::span<const int64_t> keys, bool in_training, float* rows) const;

  // A step works on copies, so one that fails has changed nothing. The keys are distinct, and `variables` has the
  // table's variable and its states, each with room for that many rows.
  void load(std::span<const int64_t> keys, const TensorMap& variables);
  /// Takes the copies of the last `load` back, counts the sightings of the keys that have no row, and evicts.
  void store(std::span<const int64_t> keys, std::span<const int32_t> sightings, const TensorMap& variables,
             int64_t step);

  // Segments. `since` is a step, or nothing for all that there is.
  /// Whether it still knows every key that has gone since then.
  bool can_tell_changes(int64_t since) const;
  /// How many keys a segment of the bucket would list, and about how many bytes each takes.
  int64_t count_changes(int64_t bucket, std::optional<int64_t> since) const;
  int64_t bytes_of_change() const;
  /// A segment's parts, by their own names. Those that would be empty are left out, but for the keys.
  TensorMap changes(Range buckets, std::optional<int64_t> since) const;
  /// Takes what a segment of that step says of those buckets. Without the parts for training, its keys start afresh.
  void apply(const TensorMap& segment, Range buckets, int64_t step);

  /// The rows alone, as they are now.
  Table copy_of_rows() const;

 private:
  struct Removal {
    int64_t key;
    int64_t step;
  };
  struct Bucket {
    Bucket(int64_t values, std::shared_ptr<SlabPool> for_rows, std::shared_ptr<SlabPool> for_waiting)
        : rows(values, std::move(for_rows)), waiting(1, std::move(for_waiting)) {}

    Records rows;
    /// The keys that have been seen too seldom, each with how often.
    Records waiting;
    std::vector<Removal> removals;
  };

  int64_t values() const { return width() * (1 + std::ssize(settings_.states)); }
  template <typename Visit>
  void find_each(std::span<const int64_t> keys, const Visit& visit) const;
  std::vector<float*> columns_in(const TensorMap& variables) const;
  void write_first_value(int64_t key, float* row) const;
  void write_absent(int64_t key, bool in_training, float* row) const;
  bool admits(int64_t key, int32_t sightings, int64_t step);
  void evict(int64_t step);
  void remove(Bucket& bucket, Records& records, std::span<const int64_t> keys, int64_t step);

  Settings settings_;
  /// Of the rows' first values.
  uint64_t stream_;
  std::vector<std::unique_ptr<Bucket>> buckets_;
  /// Of the keys that were loaded last. Null for one that has no row.
  std::vector<Record> loaded_;
  /// The buckets list every removal after this step.
  int64_t removals_known_since_ = 0;
};

}  // namespace bivy::keyed
