#pragma once

#include <functional>

#include "train/protocol/messages.h"

namespace bivy::train {

/// A training worker's line to its coordinator.
struct CoordinatorLink {
  /// Whether it has been told to stop. Throws PeerError once its group or the job is over.
  std::function<bool()> check_in;
  // Any thread may call these.
  std::function<void(const Reply&)> send;
  /// Returns once the checkpoint of this step is committed, or the group is over.
  std::function<void(int64_t)> await_commit;
  /// The same, for the review of this step's validation.
  std::function<void(int64_t)> await_review;
  /// Whether a review is why the job is asked to stop.
  std::function<bool()> is_ended_by_review;
  /// Throws if the run folder is no longer this job's.
  std::function<void()> check_folder;
};

}  // namespace bivy::train
