#pragma once

#include <deque>
#include <vector>

#include "train/run/metrics_log.h"
#include "train/run/observer.h"

namespace bivy::train {

/// Shows each validation to whoever started the job, once and in order, while the worker that reported it waits.
class Reviews {
 public:
  struct Answer {
    int worker = 0;
    int64_t step = 0;
    bool ends_training = false;
  };

  explicit Reviews(const Observer& observer) : observer_(observer) {}

  /// Takes any lines of a report.
  void add(int worker, const std::vector<MetricsLine>& lines);
  bool is_waiting() const { return !waiting_.empty(); }
  /// The next that has come. A job that `is_stopping` asks no more, and lets the workers go on at once.
  std::optional<Answer> next_answer(bool is_stopping);

 private:
  const Observer& observer_;
  std::deque<std::pair<int, MetricsLine>> waiting_;
  int64_t answered_step_ = -1;
};

}  // namespace bivy::train
