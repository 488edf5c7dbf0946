#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "features/encoder.h"

// Whether new rows are like those that a model was trained on, column by column.
namespace bivy::features {

class Column;
class Profile;

/// Gives each feature the distribution that it has in the profile.
void note_distributions(Preprocessing& preprocessing, const Profile& profile, const Settings& settings);

struct Drift {
  /// About the share of the rows that would have to change for the column to be as it was.
  double distance = 0;
  /// Words to follow the column's name. Empty unless the distance is both large and beyond chance.
  std::string finding;
};

/// Whether a distance between two samples of these sizes matters. `terms` is how many shares it adds up.
bool is_drift(double distance, int64_t rows_before, int64_t rows_now, size_t terms = 1);
/// The graver of the two.
Drift graver(Drift a, Drift b);

/// As Good and Turing reckon: a value that training saw no more often than this would be new if its row were.
inline constexpr int64_t kBarelyKnown = 3;
/// Of a category, if `now` of its `rows` that are not missing have values that the model does not know.
Drift drift_of_new_values(const Distribution& before, int64_t now, int64_t rows, std::string_view example);

/// Gathers one column's values, as its kind reads them.
class ColumnWatcher {
 public:
  ColumnWatcher() = default;
  virtual ~ColumnWatcher() = default;
  ColumnWatcher(const ColumnWatcher&) = delete;
  ColumnWatcher& operator=(const ColumnWatcher&) = delete;

  virtual void add(const Column& cells) = 0;
  /// Of the cells that are not missing.
  virtual Drift drift_from(const Distribution& before) const = 0;
};

/// By column.
using Watchers = std::map<std::string, std::unique_ptr<ColumnWatcher>>;

class DriftCheck {
 public:
  /// For a table that has the columns `available`. A model that keeps no distributions is an InputError.
  /// `given` are for the columns whose watching needs more of the model than its preprocessing.
  DriftCheck(const Preprocessing& preprocessing, std::span<const std::string> available, Watchers given = {});

  /// Those that the chunks must hold.
  std::vector<std::string> columns() const;
  void add(const data::Chunk& chunk, ThreadPool& pool);

  int64_t rows() const { return rows_; }
  /// For each of the model's columns, in order.
  std::vector<std::pair<std::string, Drift>> drifts() const;

 private:
  struct Watched {
    Drift drift() const;

    /// For this column alone, so that a cell that cannot be read spoils no other.
    Encoder encoder;
    std::unique_ptr<ColumnWatcher> watcher;
    bool is_absent = false;
    std::string fault;
    ColumnCounts counts;
  };

  std::vector<Watched> watched_;
  int64_t rows_ = 0;
};

}  // namespace bivy::features
