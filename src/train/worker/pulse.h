#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "net/wait.h"
#include "train/protocol/activity.h"

namespace bivy::train {

/// Tells, from another thread, whether a worker is getting anywhere. Thread-safe, but only one thread may `read`.
class PulseMeter {
 public:
  /// For as long as one lives, the worker counts as waiting for the coordinator.
  class Idle {
   public:
    explicit Idle(PulseMeter& meter) : count_(&meter.idle_threads_) { ++*count_; }
    ~Idle() { --*count_; }
    Idle(const Idle&) = delete;
    Idle& operator=(const Idle&) = delete;

   private:
    std::atomic<int>* count_;
  };

  void count_check_in() { check_ins_.fetch_add(1, std::memory_order_relaxed); }
  /// For the connections to its peers to count in.
  const std::shared_ptr<net::WaitCounts>& waits() const { return waits_; }
  /// A server always has some thread waiting for a request, which says nothing of the one that does the work.
  void set_serving(bool serves) { serves_ = serves; }
  /// A device's compiler may take minutes, while peers that have compiled already wait. That counts as advancing.
  void set_compiling(bool compiles) { compiles_ = compiles; }

  /// What it has done since the last call, unless it was advancing then and still is.
  std::optional<Activity> read();

 private:
  std::atomic<uint64_t> check_ins_ = 0;
  std::atomic<int> idle_threads_ = 0;
  std::atomic<bool> serves_ = false;
  std::atomic<bool> compiles_ = false;
  std::shared_ptr<net::WaitCounts> waits_ = std::make_shared<net::WaitCounts>();

  uint64_t last_advances_ = 0;
  uint64_t last_sleeps_ = 0;
  Activity last_ = Activity::Advancing;
};

}  // namespace bivy::train
