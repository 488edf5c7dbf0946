#pragma once

#include <optional>

#include "data/loader/gatherer.h"
#include "data/loader/loader.h"
#include "exec/profile.h"
#include "params/dispatcher.h"
#include "train/kind/model_kind.h"
#include "train/protocol/timetable.h"
#include "train/rows/augmenter.h"
#include "train/step/pooled_batches.h"

namespace bivy::train {

struct FeedSettings {
  data::OrderSettings order;
  AugmentSettings augment;
  /// A dry run times its first batch again and again.
  bool repeats_first = false;
  /// See PooledBatches.
  bool groups_by_length = false;
};

/// A worker's rows, as the model takes them. A batch lasts until the next call.
class Feed {
 public:
  /// `timetable` must outlive it. `partition` is for tickets that have a part for each worker.
  Feed(const FeedSettings& settings, const Timetable& timetable, const models::Model& model, data::Cache cache,
       ModelKind::MakeInputs make_inputs, BatchPartition partition);

  /// For tickets that follow each other, always for the same part. These are read ahead.
  const data::Batch& next(const params::Ticket& ticket, exec::Profile* profile);
  /// For any ticket.
  const data::Batch& any(const params::Ticket& ticket, exec::Profile* profile);

  std::chrono::nanoseconds time_waited() const { return waited_; }

 private:
  template <typename Work>
  const data::Batch& waited_for(exec::Profile* profile, const Work& work);
  const data::Batch& expanded(const data::Batch& batch);
  BatchPartition partition_of(const params::Ticket& ticket) const;

  const Timetable& timetable_;
  bool repeats_first_;
  data::OrderSettings order_;
  BatchPartition partition_;
  data::Cache cache_;
  int64_t epoch_ = -1;
  std::optional<data::Loader> loader_;
  std::optional<data::Gatherer> gatherer_;
  /// In place of those two, if rows differ in length or are ranked in groups.
  std::optional<PooledBatches> pooled_;
  data::Batch gathered_;
  Augmenter augmenter_;
  ModelKind::MakeInputs make_inputs_;
  data::Batch expanded_;
  std::chrono::nanoseconds waited_{};
};

}  // namespace bivy::train
