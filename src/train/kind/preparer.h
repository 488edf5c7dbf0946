#pragma once

#include <memory>

#include "data/table/table.h"
#include "train/kind/piece_runner.h"
#include "train/options/job.h"
#include "train/run/observer.h"
#include "train/run/run_paths.h"

namespace bivy::train {

/// How one kind of model makes a job's data into a model and rows to train on.
class Preparer {
 public:
  /// All of it must outlive the preparer.
  struct Setting {
    /// The preparer settles its spellings and its defaults.
    Job& job;
    const RunPaths& paths;
    const Observer& observer;
    /// For a stream: how to read its stretch, and how to word the list of bad rows.
    std::function<data::ReadOptions(data::ReadOptions)> adapt = std::identity();
    std::function<std::string(const std::string&)> reword = std::identity();
    /// The steps that come before that stretch.
    int64_t first_step = 0;
  };

  Preparer() = default;
  virtual ~Preparer() = default;
  Preparer(const Preparer&) = delete;
  Preparer& operator=(const Preparer&) = delete;

  virtual const data::Table& table() const = 0;
  /// See RunPlan.
  virtual std::string origin() const { return ""; }
  /// Has the workers fill the cache. Fills in the order's rows and, unless it has one from a checkpoint, its model.
  /// Gives a line for the user on what will be trained.
  virtual std::string prepare(PieceRunner& runner, Train& order) = 0;
};

/// Refuses to resume on data that is not as the checkpoint's `fingerprint` says.
void check_unchanged(const data::Table& table, std::string_view fingerprint);

}  // namespace bivy::train
