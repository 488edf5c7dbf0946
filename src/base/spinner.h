#pragma once

#include <atomic>
#include <chrono>
#include <optional>

namespace bivy {

/// Decides how short waits pass their time. On a quiet machine they yield the core, which costs nothing and lets our
/// other threads in. But where another program wants the core, however low its priority, a yield hands it a whole time
/// slice. So once that has happened, waits keep the core for a moment and then sleep. Thread-safe.
class Spinner {
 public:
  using Clock = std::chrono::steady_clock;

  /// One wait.
  class Spin {
   public:
    /// It may go on for `longest` on a quiet machine.
    Spin(Spinner& spinner, Clock::duration longest) : spinner_(&spinner), longest_(longest) {}

    /// Passes a moment of a wait that has lasted for `waited`. False if it is time to sleep.
    bool turn(Clock::duration waited);

   private:
    Spinner* spinner_;
    Clock::duration longest_;
    std::optional<Clock::duration> patience_;
  };

  /// While other work of ours goes on, a wait holds nothing up, and a contended core is better left to that work.
  void set_overlapped(bool is_overlapped) { is_overlapped_.store(is_overlapped, std::memory_order_relaxed); }
  /// Whether the cores have been wanted for some time. That ends a little before the next yield tries them again.
  bool is_long_contended(Clock::time_point now) const;

  // The decisions apart from the clock.

  bool is_contended(Clock::time_point now) const { return now < contended_until_.load(std::memory_order_relaxed); }
  void note_yield(Clock::time_point begin, Clock::time_point end);
  /// How long the next wait should keep a contended core.
  Clock::duration next_patience();
  /// A wait kept it for that long, and had to sleep all the same.
  void note_vain_spin(Clock::duration patience);

 private:
  std::atomic<Clock::time_point> contended_until_;
  /// How long it was last taken to be so. It grows while each new try loses the core again.
  std::atomic<Clock::duration> period_;
  /// How many more of the recent patient spins were in vain than were not.
  std::atomic<int> vain_lead_ = 0;
  std::atomic<int> brief_waits_left_ = 0;
  std::atomic<bool> is_overlapped_ = false;
};

}  // namespace bivy
