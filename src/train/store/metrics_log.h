#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.h"
#include "train/store/local_file.h"

namespace bivy::train {

/// A run's metrics.jsonl. A line is visible to readers as soon as it is logged. What is not finite is written as null.
class MetricsLog {
 public:
  struct Position {
    int64_t step = 0;
    int64_t epoch = 0;
    int64_t rows = 0;
    int workers = 1;
  };

  /// Keeps the whole lines up to `resumed_step` (0 for none) and drops the rest, so log all of a step's lines before
  /// saving its checkpoint.
  MetricsLog(std::string_view path, int64_t resumed_step);

  void log_loss(const Position& position, double loss) const;
  void log_valid(const Position& position, const Json& metrics) const;

  /// Call before a checkpoint, so that the lines it stands for survive a power cut with it.
  void sync() const { file_.sync(); }

 private:
  void log(const Position& position, std::string_view key, const Json& value) const;

  LocalFile file_;
};

}  // namespace bivy::train
