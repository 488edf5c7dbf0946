#pragma once

#include <chrono>
#include <future>
#include <optional>

#include "train/protocol/timetable.h"
#include "train/step/loop.h"
#include "train/step/state_store.h"

namespace bivy::train {

/// How often to save a checkpoint. One of the two is set.
struct CheckpointSettings {
  std::optional<int64_t> steps;
  std::optional<std::chrono::duration<double>> period;
};

/// The first worker's extra duties: checkpoints, the model, and reports to the coordinator. It also ends a run that
/// diverges, so that nothing it writes is spoilt. All that it writes is a draft until the coordinator takes it.
class Recorder {
 public:
  /// All but `settings` must outlive it.
  Recorder(const CheckpointSettings& settings, const GroupContext& context, const Timetable& timetable,
           StateStore& store);

  // Each is about the step at which the replica is, and comes before that step's line is remembered.
  void check_loss(double loss);
  void check_validation(const models::Metrics& metrics);

  /// Once that line is remembered: shows it to whoever reviews the job's validations, if anyone does, and waits.
  void await_review();

  /// The step from which a checkpoint is due.
  int64_t next_checkpoint() const;
  /// Reports and, at rest, saves a checkpoint, if it is time to. The checkpoint is written while training goes on.
  void end_step(bool at_rest);
  /// Saves a checkpoint and the model, and tells the coordinator.
  void finish(Phase phase);

 private:
  using Clock = std::chrono::steady_clock;

  void checkpoint(bool in_background);
  /// Throws what the last checkpoint did.
  void await_checkpoint();
  /// Passes the servers' notes to the checkpoint that needs them, if they have finished.
  void hear_servers(bool waits);
  void save_model(Phase phase);
  void report(Phase phase);
  [[noreturn]] void diverged(std::string_view symptom);

  RunPaths paths_;
  const Train& order_;
  int64_t generation_;
  const Timetable& timetable_;
  Replica& replica_;
  const CoordinatorLink& coordinator_;
  StateStore& store_;
  ThreadPool& pool_;
  CheckpointSettings every_;

  int64_t saved_step_;
  int64_t saved_or_began_;
  int64_t reported_order_;
  Clock::time_point reported_at_;
  double last_loss_ = 0;
  double recent_loss_ = 0;
  int64_t recent_steps_ = 0;
  /// Of the last checkpoint that this wrote.
  std::string note_;
  /// Its destructor waits, so a run never has two writers.
  std::future<void> writing_;
  /// It is destroyed first, which ends any wait of `writing_` for it.
  std::optional<std::promise<std::vector<std::string>>> of_servers_;
};

}  // namespace bivy::train
