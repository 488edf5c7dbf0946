#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "base/patience.h"

namespace bivy {

/// Decides how short waits pass their time. On a quiet machine they yield the core, which costs nothing and lets our
/// other threads in. But where another program wants the core, however low its priority, a yield hands it a whole time
/// slice. So once that has happened, waits keep the core for as long as their Patience says, and then sleep.
/// Thread-safe.
class Spinner {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_contended(Clock::time_point now) const { return now < contended_until_.load(std::memory_order_relaxed); }
  /// Whether it will be so for a while yet. Only lasting contention is, and not just before the next try of a yield.
  bool stays_contended(Clock::time_point now) const;
  void note_yield(Clock::time_point begin, Clock::time_point end);

 private:
  std::atomic<Clock::time_point> contended_until_;
  /// How long it was last taken to be so. It grows while each new try loses the core again.
  std::atomic<Clock::duration> period_;
};

/// The part of one wait that comes before its sleep.
class Spin {
 public:
  /// It may go on for `longest` on a quiet machine.
  Spin(Spinner& spinner, Patience& patience, std::chrono::nanoseconds longest)
      : spinner_(&spinner), patience_(&patience), longest_(longest) {}

  /// Passes a moment of a wait that has lasted for `waited`. False if it is time to sleep.
  bool turn(std::chrono::nanoseconds waited);

 private:
  Spinner* spinner_;
  Patience* patience_;
  std::chrono::nanoseconds longest_;
  std::optional<std::chrono::nanoseconds> longest_if_contended_;
};

}  // namespace bivy
