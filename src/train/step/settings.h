#pragma once

#include <optional>

#include "train/step/feed.h"
#include "train/step/learner.h"
#include "train/step/recorder.h"
#include "train/step/served.h"
#include "train/step/strategy/strategy.h"

namespace bivy::train {

/// All that workers and servers take from a job's options while they train.
struct StepSettings {
  Timetable timetable;
  LearnerSettings learner;
  FeedSettings feed;
  StrategySettings strategy;
  ServerSettings servers;
  CheckpointSettings checkpoints;

  bool wants_bfloat16 = false;
  /// The first weights are a trained model's.
  bool is_warm_start = false;
  bool is_dry_run = false;
  bool profiles = false;
  int64_t log_every = 1;
  /// See keep_statistics_on_short_batches.
  int64_t too_few_rows = 0;
};

/// An order to train, read once.
struct Assignment {
  explicit Assignment(const Train& order);

  /// Only for the model's kind, whose options are its own.
  const Job job;
  /// Training adds to its graph.
  models::Model model;
  const StepSettings settings;
};

}  // namespace bivy::train
