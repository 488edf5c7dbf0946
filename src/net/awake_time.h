#pragma once

#include <algorithm>
#include <chrono>

namespace bivy::net {

/// Time as a running process sees it. Its owner reads it at short intervals, so a long gap means that the process was
/// suspended, perhaps along with its peers. Deadlines in this time survive Ctrl-Z and a closed laptop.
class AwakeTime {
 public:
  using Clock = std::chrono::steady_clock;

  AwakeTime(std::chrono::nanoseconds longest_gap, Clock::time_point start) : longest_gap_(longest_gap), last_(start) {}

  /// The time since the start, with each gap between readings counted as at most `longest_gap`.
  std::chrono::nanoseconds read(Clock::time_point now) {
    elapsed_ += std::min<std::chrono::nanoseconds>(now - last_, longest_gap_);
    last_ = now;
    return elapsed_;
  }

 private:
  std::chrono::nanoseconds longest_gap_;
  Clock::time_point last_;
  std::chrono::nanoseconds elapsed_{};
};

}  // namespace bivy::net
