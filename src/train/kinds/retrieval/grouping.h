#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/retrieval/ordering.h"
#include "train/kind/piece_runner.h"
#include "train/kinds/retrieval/event_work.h"
#include "train/options/job.h"

namespace bivy::train {

/// The coordinator's part in grouping a log of events by user, into a snapshot and rows to train on. It holds the
/// items, and neither the users nor the events.
class Grouping {
 public:
  /// The design has the number of the snapshot to make, and of its base, which is in the runner's cache. The references
  /// must outlive it.
  Grouping(PieceRunner& runner, const Job& job, const models::retrieval::Design& design);

  /// Gives how many there are.
  int64_t read_events(const data::Table& table);
  void read_users(const data::Table& table);
  /// Gives how many of the items known before it have no row there.
  int64_t read_items(const data::Table& table);
  /// After all that is to be read. `held_out` is the share of each user's events to validate on.
  void group(double held_out);

  const models::retrieval::Design& design() const { return task_.design; }
  const models::retrieval::GroupingPlan& plan() const { return task_.plan; }
  int64_t items() const { return catalogue_.size(); }
  /// Whether any of the events is of an item that the base has. There must be some events.
  bool has_met_earlier_item() const;
  /// On what was read, and on the events' order.
  std::vector<std::string> notes() const;

  std::vector<data::CacheFile> rows;
  std::vector<data::CacheFile> valid_rows;
  /// How many of `rows` are of earlier events.
  int64_t replayed = 0;
  data::Irregularities seen;

 private:
  /// Gives the spills. `take` gets each piece's findings.
  std::vector<std::string> spill(EventTask::Phase phase, const data::Table& table, std::string shown,
                                 const std::function<void(const Json&)>& take);
  bool makes_increment() const;
  /// Each writes the items beside the users, and lists the files in the design.
  void add_increment(TensorMap users);
  void replace_whole(const std::vector<std::string>& shard_files);
  void remove(const std::vector<std::string>& files) const;

  PieceRunner& runner_;
  const Job& job_;
  EventTask task_;
  models::retrieval::Foundation foundation_;
  models::retrieval::Catalogue& catalogue_ = foundation_.catalogue;
  int64_t earlier_items_ = catalogue_.size();
  bool has_read_side_table_ = false;
  /// Of events and of users.
  int64_t rows_read_ = 0;
};

}  // namespace bivy::train
