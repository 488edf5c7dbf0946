#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "train/job/job.h"
#include "train/messages.h"
#include "train/store/checkpoints.h"
#include "train/store/metrics_log.h"
#include "train/store/run_folder.h"
#include "train/timetable.h"

namespace bivy::train {

/// The first worker's extra duties: the metrics, the checkpoints, the model, and reports to the coordinator. It also
/// ends a run that diverges, so that nothing it writes is spoilt.
class Recorder {
 public:
  Recorder(const Job& job, Course course, const Timetable& timetable, const Standing& standing, int workers,
           std::function<void(const Report&)> send);

  // Each records the step at which `standing` is.
  void log_step(double loss);
  void log_validation(const models::Metrics& metrics);
  bool checkpoint_due() const;
  void checkpoint(const TensorMap& tensors);
  /// Saves the model, and tells the coordinator.
  void finish(const TensorMap& weights, Report::Phase phase);

 private:
  using Clock = std::chrono::steady_clock;

  MetricsLog::Position position() const;
  void report(Report::Phase phase);
  [[noreturn]] void diverged(std::string_view symptom);

  Course course_;
  const Timetable& timetable_;
  const Standing& standing_;
  int workers_;
  std::function<void(const Report&)> send_;
  RunPaths paths_;
  MetricsLog metrics_;
  int64_t log_every_;
  std::optional<int64_t> checkpoint_steps_;
  std::optional<std::chrono::duration<double>> checkpoint_period_;

  int64_t saved_step_;
  Clock::time_point saved_at_ = Clock::now();
  Clock::time_point reported_at_;
  double recent_loss_ = 0;
  int64_t recent_steps_ = 0;
};

}  // namespace bivy::train
