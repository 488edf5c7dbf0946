#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/tether.h"
#include "compile/backend.h"
#include "exec/profile.h"

namespace bivy::net {
class Group;
}

namespace bivy::exec {

/// One function's collectives. A kernel only queues its exchange, and exchanges happen in the order queued: when their
/// results are needed or, over a network, on another thread while the step goes on.
class Collectives {
 public:
  explicit Collectives(net::Group& group);
  ~Collectives();
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;

  /// The kernel of an all-reduce or all-gather step, in a plan for a global batch of `batch` rows.
  std::unique_ptr<Kernel> kernel(const Step& step, int64_t batch);

  /// Returns once the run's first `count` exchanges have ended. Any later ones may go on in the background.
  void finish(size_t count, Profile* profile);
  /// Ends a run. If an error has left exchanges in the queue, the peers can no longer be matched, so it leaves the
  /// group.
  void reset(Profile* profile) noexcept;

 private:
  class Exchange;
  struct Queued {
    const Exchange* exchange;
    std::span<std::byte> data;
    bool in_background = false;
    Profile::Clock::time_point begin, end;
  };

  void run_next(std::unique_lock<std::mutex>& lock, bool in_background);
  void place_background_thread();
  void serve();

  net::Group& group_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Queued> queue_;
  size_t offered_ = 0;  // to the background thread
  size_t awaited_ = 0;
  size_t ended_ = 0;
  /// How long this run has waited for the background thread.
  Profile::Clock::duration blocked_{};
  bool running_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
  Tether tether_{thread_};
};

/// For each step of a plan, how many of the plan's collectives must have ended before it begins. Then their number.
std::vector<size_t> collectives_needed(const Plan& plan);

}  // namespace bivy::exec
