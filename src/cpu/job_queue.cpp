#include "cpu/job_queue.h"

#include <algorithm>

#include "base/error.h"

namespace bivy::cpu {

JobQueue::JobQueue(int64_t tasks, int64_t jobs) : tasks_(tasks), in_use_(std::min(tasks, std::ssize(stretches_))) {
  BIVY_CHECK(jobs <= INT32_MAX);
  const auto start_of = [&](int64_t stretch) { return static_cast<int32_t>(jobs * stretch / in_use_); };
  for (int64_t i = 0; i < in_use_; ++i) {
    stretches_.at(i).untaken.store({start_of(i), start_of(i + 1)}, std::memory_order_relaxed);
  }
}

std::optional<int64_t> JobQueue::take(int64_t task) {
  const int64_t own = task * in_use_ / tasks_;
  for (int64_t away = 0; away < in_use_; ++away) {
    std::atomic<Untaken>& untaken = stretches_.at((own + away) % in_use_).untaken;
    for (Untaken old = untaken; old.begin < old.end;) {
      const Untaken rest = away == 0 ? Untaken{old.begin + 1, old.end} : Untaken{old.begin, old.end - 1};
      if (untaken.compare_exchange_weak(old, rest)) return away == 0 ? old.begin : rest.end;
    }
  }
  return std::nullopt;
}

}  // namespace bivy::cpu
