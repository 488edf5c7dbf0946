#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "train/run/growing_file.h"

namespace bivy::train {

/// A line of metrics.jsonl. What is not finite is written as null.
struct MetricsLine {
  struct Position {
    int64_t step = 0;
    int64_t epoch = 0;
    int64_t rows = 0;
    int workers = 1;
  };

  /// Grows from each line to the next.
  int64_t order = 0;
  std::string text;

  int64_t step() const { return order / 2; }
  bool is_validation() const { return order % 2 == 1; }

  static MetricsLine of_loss(const Position& position, double loss);
  static MetricsLine of_validation(const Position& position, const Json& metrics);
};

/// A run's metrics.jsonl.
class MetricsLog {
 public:
  /// Keeps the whole lines up to `resumed_step` (0 for none) and drops the rest, so log all of a step's lines before
  /// committing its checkpoint.
  /// `listener` hears of each line that is kept or added.
  MetricsLog(std::string_view path, int64_t resumed_step, std::function<void(std::string_view)> listener = {});

  /// A line that comes again, from another worker or from a step that was redone, is dropped.
  void add(const MetricsLine& line);
  int64_t last_order() const { return last_order_; }

  /// Call before a checkpoint, so that the lines it stands for survive a power cut with it.
  void sync() { file_.sync(); }

 private:
  std::function<void(std::string_view)> listener_;
  GrowingFile file_;
  int64_t last_order_;
};

}  // namespace bivy::train
