#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace bivy::cpu {

/// Hands out a kernel's jobs to its tasks, each job once. A task works through a stretch of its own, so that kernel
/// after kernel it meets the rows that are in its core's cache. Only then does it take from the far end of the others'.
/// Thread-safe.
class JobQueue {
 public:
  JobQueue(int64_t tasks, int64_t jobs);

  /// Nothing, once all are taken.
  std::optional<int64_t> take(int64_t task);

 private:
  struct Untaken {
    int32_t begin, end;
  };
  struct alignas(64) Stretch {
    std::atomic<Untaken> untaken;
  };

  int64_t tasks_;
  /// With more tasks than this, neighbours share one.
  std::array<Stretch, 32> stretches_;
  int64_t in_use_;
};

}  // namespace bivy::cpu
