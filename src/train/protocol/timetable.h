#pragma once

#include <optional>

#include "data/loader/loader.h"
#include "train/options/job.h"
#include "train/protocol/messages.h"

namespace bivy::train {

/// When a run validates, which weights it keeps, and when it ends. Steps count from 1.
class Timetable {
 public:
  /// The job has its defaults filled in. The `plan` says where the first epoch over these rows begins.
  Timetable(const Job& job, int64_t rows, int64_t valid_rows, const RunPlan& plan = {});

  bool stops_early() const { return !length_; }
  bool keeps_best() const { return keeps_best_; }
  int64_t epoch_of(int64_t step) const {
    return epochs_before_ + ((step - first_step_ + steps_per_epoch_ - 1) / steps_per_epoch_);
  }
  data::Cursor cursor_after(int64_t step) const {
    return {epochs_before_ + ((step - first_step_) / steps_per_epoch_), (step - first_step_) % steps_per_epoch_};
  }
  int64_t rows_of(int64_t step) const { return data::positions_of(cursor_after(step - 1).step, rows_, batch_).size(); }

  /// The first step beyond this one after which the run validates or ends.
  int64_t next_rest(int64_t step) const;
  bool validates_after(int64_t step) const;
  /// Takes in the validation of the current weights, and says whether they are now the ones to keep.
  bool record(Progress& progress, const models::Metrics& metrics) const;

  /// What says which weights are the best.
  const std::string& metric() const { return metric_; }

  /// Of a run that has finished: the cause, as a sentence.
  std::string why_finished(const Progress& progress) const;
  bool finished(const Progress& progress) const;
  /// Whether training has finished, or must wait for the next epoch's rows.
  bool is_spent(const Progress& progress) const { return finished(progress) || progress.step >= rows_end_; }
  /// When stopping early, about where training ends if no more validations improve.
  int64_t last_step(const Progress& progress) const;
  /// Where a schedule ends. It is the same all through a run whose epochs are equally long.
  int64_t horizon() const { return horizon_.value_or(last_step({})); }

 private:
  /// How many validations fall on this step or before it. Only differences mean anything.
  int64_t validations_by(int64_t step) const;

  int64_t first_step_;
  int64_t epochs_before_;
  /// The last step that these rows are for.
  int64_t rows_end_;
  std::optional<int64_t> horizon_;
  int64_t rows_;
  int64_t batch_;
  int64_t steps_per_epoch_;
  /// There are `validations_`, evenly spread, in every `period_` steps from `origin_` on.
  int64_t validations_ = 0;
  int64_t period_;
  int64_t origin_;
  std::optional<int64_t> length_;
  int64_t patience_;
  bool keeps_best_;
  std::string metric_;
};

Timetable timetable_of(const Job& job, const Train& order);

}  // namespace bivy::train
