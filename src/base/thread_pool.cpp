#include "base/thread_pool.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.h"

namespace bivy {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(200);

// The spin yields, so that it costs little when processes outnumber cores.
int wait_for_change(const std::atomic<int>& value, int old) {
  const auto sleep_at = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    for (int look = 0; look < 1024; ++look) {
      if (const int now = value.load(std::memory_order_acquire); now != old) return now;
    }
    if (std::chrono::steady_clock::now() < sleep_at) {
      std::this_thread::yield();
    } else {
      value.wait(old, std::memory_order_acquire);
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  BIVY_CHECK(threads >= 1);
  for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { help(); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++jobs_posted_;
  jobs_posted_.notify_all();
}

void ThreadPool::record_to(Timeline* timeline) {
  if (timeline != nullptr) timeline->resize(size());
  timeline_ = timeline;
}

void ThreadPool::add_stint(const Stint& stint) const {
  const auto helper = std::ranges::find(helpers_, std::this_thread::get_id(), &std::jthread::get_id);
  (*timeline_)[helper == helpers_.end() ? 0 : 1 + (helper - helpers_.begin())].push_back(stint);
}

void ThreadPool::dispatch(const Job& job) {
  BIVY_CHECK(job.count <= INT_MAX);
  if (job.count <= 1 || helpers_.empty() || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < job.count; ++i) job.call(job.task, i);
    return;
  }
  job_ = job;
  unfinished_ = static_cast<int>(job.count);
  unclaimed_ = job.count;
  ++jobs_posted_;
  jobs_posted_.notify_all();
  run_unclaimed_tasks();
  timed(Stint::Kind::Waiting, nullptr, [this] {
    for (int left = unfinished_; left > 0;) left = wait_for_change(unfinished_, left);
  });

  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

// A thread reads job_ only while it holds a claim, so the caller never has to wait for a helper to wake.
void ThreadPool::run_unclaimed_tasks() {
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    const int64_t task = job_.count - left;
    try {
      timed(Stint::Kind::Task, nullptr, [&] { job_.call(job_.task, task); });
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_ || task < failed_task_) {
        failure_ = std::current_exception();
        failed_task_ = task;
      }
    }
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_;
  }
}

void ThreadPool::help() {
  for (int seen = 0; !stopping_; seen = wait_for_change(jobs_posted_, seen)) run_unclaimed_tasks();
}

}  // namespace bivy
