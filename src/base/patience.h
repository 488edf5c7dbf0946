#pragma once

#include <atomic>
#include <chrono>

namespace bivy {

/// Learns how long one thread's waits should keep a core that others want, before they sleep. Threads that share one
/// may lose each other's updates, which does no harm.
class Patience {
 public:
  /// For the next wait.
  std::chrono::nanoseconds next();
  /// A wait kept the core for as long as `next` had `given`, and had to sleep all the same.
  void note_failure(std::chrono::nanoseconds given);
  /// While other work of ours goes on, a wait holds nothing up, and the core is better left to that work.
  void set_overlapped(bool is_overlapped) { is_overlapped_.store(is_overlapped, std::memory_order_relaxed); }

 private:
  /// Of the recent long spins, those that failed less those that did not.
  std::atomic<int> net_failures_ = 0;
  std::atomic<int> brief_spins_left_ = 0;
  std::atomic<bool> is_overlapped_ = false;
};

}  // namespace bivy
