#pragma once

#include <atomic>

namespace bivy {

class Patience;
class Spinner;

/// A number that threads can wait on. std::atomic's own wait yields the core first, which a Spinner exists to avoid.
class WatchedCount {
 public:
  int get() const { return value_.load(std::memory_order_acquire); }
  /// Gives the sum. It wakes no one.
  int add(int amount) { return value_ += amount; }
  void wake_all();
  /// Gives the new value.
  int wait_for_change(int old, Spinner& spinner, Patience& patience);

 private:
  std::atomic<int> value_ = 0;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace bivy
