#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <vector>

#include "base/tensor_source.h"
#include "net/group.h"
#include "train/protocol/messages.h"
#include "train/run/run_paths.h"

namespace bivy::keyed {
class Tables;
}

namespace bivy::train {

/// An order's checkpoint, or its first weights.
struct Start {
  Start(const RunPaths& paths, const Train& order);

  Progress progress;
  TensorSources tensors;
};

/// A worker's copy of the state of training: all that no server holds. It outlives any one group, so that survivors
/// need no checkpoint.
class Replica {
 public:
  using Clock = std::chrono::steady_clock;

  /// Grows with each step and each validation, and is -1 while the copy is empty. Copies at one position are the same.
  int64_t position() const { return filled_ ? (2 * progress.step) + (owes_validation ? 0 : 1) : -1; }

  void restore(const Start& start);
  /// Takes the state of the order's source, with all of the group. `state` is those of `variables` that training uses,
  /// and `weights` are those that `best` copies. If it fails, this copy is as it was.
  void catch_up(const Train& order, const TensorMap& state, const TensorMap& weights, net::Group& group);

  /// What a checkpoint holds.
  TensorMap tensors() const;

  /// Every worker keeps recent lines, since the first may be lost before it has passed them on.
  void remember(MetricsLine line);
  std::vector<MetricsLine> lines_after(int64_t order) const;

  Progress progress;
  bool owes_validation = false;
  TensorMap variables;
  /// When stopping early, the best weights so far.
  TensorMap best;
  /// Null unless a KeyedStore has made them.
  std::shared_ptr<keyed::Tables> keyed_tables;
  Clock::time_point saved_at = Clock::now();

 private:
  bool filled_ = false;
  std::deque<std::pair<Clock::time_point, MetricsLine>> lines_;
};

}  // namespace bivy::train
