#pragma once

#include <string>

#include "models/metrics.h"
#include "train/options/job.h"
#include "train/options/needs.h"
#include "train/run/observer.h"

namespace bivy::train {

struct Recommending {
  int64_t top = 10;
  /// Whether to score every item, though the model has an index.
  bool is_exact = false;
  /// A file or, with a slash at its end, a folder for parts.
  std::string out;
};

/// Writes each user's best items, and gives a line that says so. The users are those of the job's data or,
/// if it has none, all that the model at `path` knows. With one local worker, the work is done in this process.
std::string recommend(const std::string& path, const Job& job, const Recommending& wanted,
                      const EngineOpener& open_engine, const Observer& observer);

/// Whether there is a model at `path`, and it is of that kind.
bool recommends(const std::string& path);
/// How well it foresees the events in the job's data.
models::Metrics evaluate_recommender(const std::string& path, const Job& job, const EngineOpener& open_engine,
                                     const Observer& observer);

}  // namespace bivy::train
