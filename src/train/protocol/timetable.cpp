#include "train/protocol/timetable.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "train/options/defaults.h"

namespace bivy::train {
namespace {

// A long epoch is validated several times, as long as that reads fewer than half as many rows as training does.
constexpr int64_t kStepsBetweenValidations = 250;
constexpr int64_t kMostValidationsPerEpoch = 4;

// Smaller gains still move the best weights, but do not put off the end. The floor ends a loss that falls for ever.
constexpr double kClearShare = 1e-3;
constexpr double kClearAmount = 1e-5;

}  // namespace

Timetable::Timetable(const Job& job, int64_t rows, int64_t valid_rows, const RunPlan& plan)
    : first_step_(plan.first_step),
      epochs_before_(plan.epochs_before),
      rows_end_(plan.epoch_steps > 0 ? first_step_ + plan.epoch_steps : INT64_MAX),
      rows_(rows),
      batch_(*job.integer("batch")),
      steps_per_epoch_(data::steps_per_epoch(rows, batch_)),
      period_(steps_per_epoch_),
      origin_(first_step_),
      length_(job.integer("steps")),
      patience_(job.integer("patience").value_or(0)),
      keeps_best_(valid_rows > 0 && train::keeps_best(job)),
      metric_(*job.text("metric")) {
  if (const std::optional<int64_t> epochs = job.integer("epochs")) {
    length_ = std::min(length_.value_or(INT64_MAX), first_step_ + ((*epochs - epochs_before_) * steps_per_epoch_));
  }
  if (job.streams()) horizon_ = job.integer("steps").value_or(1);
  if (const std::optional<int64_t> interval = job.integer("valid_every"); interval && valid_rows > 0) {
    validations_ = 1;
    period_ = *interval;
    origin_ = 0;
  } else if (valid_rows > 0) {
    const int64_t affordable = std::min(steps_per_epoch_ / kStepsBetweenValidations, rows / valid_rows / 2);
    validations_ = std::clamp<int64_t>(affordable, 1, kMostValidationsPerEpoch);
  }
  BIVY_CHECK(length_ || (valid_rows > 0 && patience_ > 0));
}

int64_t Timetable::validations_by(int64_t step) const { return (step - origin_) * validations_ / period_; }

int64_t Timetable::next_rest(int64_t step) const {
  const int64_t end = std::min(length_.value_or(INT64_MAX), rows_end_);
  if (validations_ == 0) return end;
  return std::min(end, origin_ + ((((validations_by(step) + 1) * period_) + validations_ - 1) / validations_));
}

bool Timetable::validates_after(int64_t step) const {
  return validations_ > 0 && (step == length_ || validations_by(step) != validations_by(step - 1));
}

bool Timetable::record(Progress& progress, const models::Metrics& metrics) const {
  const double cost = metrics.cost(metric_);
  // What is better when higher has 1 as its best, and a gain is a share of what is left to that.
  const double best = models::metric_named(metric_).direction > 0 ? -1 : 0;
  if (!progress.mark || cost < *progress.mark - std::max(kClearShare * (*progress.mark - best), kClearAmount)) {
    progress.mark = cost;
    progress.stale = 0;
  } else {
    ++progress.stale;
  }
  // A metric such as accuracy often ties, and the loss then decides.
  const auto ranked = [&](const models::Metrics& one) { return std::pair(one.cost(metric_), one.loss); };
  if (keeps_best_ && progress.valid && ranked(*progress.valid) <= ranked(metrics)) return false;
  progress.valid = metrics;
  progress.valid_step = progress.step;
  return true;
}

std::string Timetable::why_finished(const Progress& progress) const {
  if (length_ && !keeps_best_) return "Training ran for its whole length, and its last weights are kept.";
  std::string kept = "The last weights are kept.";
  if (keeps_best_) {
    kept = progress.valid_step == 0 ? "Training did not beat the model that it started from."
                                    : "That step validated best, so its weights are kept.";
  }
  if (length_) return kept + " Training ran for its whole length.";
  return fmt::format("{} Training stopped once {} in a row had not improved the {}.", kept,
                     counted(patience_, "validation"), metric_);
}

bool Timetable::finished(const Progress& progress) const {
  return length_ ? progress.step >= *length_ : progress.stale >= patience_;
}

int64_t Timetable::last_step(const Progress& progress) const {
  if (length_) return *length_;
  const int64_t validations = (progress.step * validations_ / period_) + patience_ - progress.stale;
  const double step =
      static_cast<double>(validations) * static_cast<double>(period_) / static_cast<double>(validations_);
  return std::max(progress.step, static_cast<int64_t>(std::min(step, 1e18)));
}

Timetable timetable_of(const Job& job, const Train& order) {
  return {job, data::rows_in(order.rows), data::rows_in(order.valid_rows), order.plan};
}

}  // namespace bivy::train
