#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "base/spinner.h"
#include "net/awake_time.h"
#include "net/descriptor.h"

namespace bivy::net {

/// What a rank's waits for its peers have come to, so that another thread can tell waiting from being stuck.
struct WaitCounts {
  /// How often bytes have moved, and how often a wait has been about to sleep.
  std::atomic<uint64_t> moves = 0;
  std::atomic<uint64_t> sleeps = 0;
};

/// Ends a rank's waits from any thread. Once raised it stays raised, and keeps its first reason.
class Alarm {
 public:
  /// `counts` may be null.
  explicit Alarm(std::shared_ptr<WaitCounts> counts = nullptr);

  void raise(std::string reason);
  /// Throws PeerError(reason) if raised.
  void check() const;
  /// Readable once raised.
  const Descriptor& bell() const { return bell_; }
  WaitCounts& counts() const { return *counts_; }
  Spinner& spinner() const { return *spinner_; }
  Patience& patience() const { return *patience_; }

 private:
  std::shared_ptr<WaitCounts> counts_;
  std::unique_ptr<Spinner> spinner_ = std::make_unique<Spinner>();
  std::unique_ptr<Patience> patience_ = std::make_unique<Patience>();
  Descriptor bell_;
  std::once_flag once_;
  std::string reason_;
  std::atomic<bool> raised_ = false;
};

/// One wait for a peer. It spins at first, because a step's collectives are microseconds apart, and then sleeps.
class Wait {
 public:
  static constexpr std::chrono::milliseconds kLongestSleep{250};

  Wait(const Alarm& alarm, std::chrono::milliseconds deadline);

  /// Call after progress: the spinning and the deadline start again.
  void restart();
  /// Call once some of the job's bytes have moved: see WaitCounts.
  void count_move() const;
  /// Passes a moment, and returns true while the wait is young.
  bool spin();
  /// Sleeps until one of `watched` is ready, filling in its `revents`, or for `longest`. The alarm ends it.
  void sleep(std::span<pollfd> watched, std::chrono::microseconds longest = kLongestSleep);
  /// Throws PeerError if the alarm is raised or the deadline has passed.
  void check(std::string_view peer);

  std::chrono::nanoseconds elapsed() { return awake_.read(AwakeTime::Clock::now()); }

 private:
  const Alarm* alarm_;
  std::chrono::milliseconds deadline_;
  AwakeTime awake_;
  Spin spin_;
};

}  // namespace bivy::net
