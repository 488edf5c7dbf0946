#include "base/thread_pool.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.h"

namespace bivy {

ThreadPool::ThreadPool(int threads) : taken_(std::max(threads, 0)) {
  BIVY_CHECK(threads >= 1);
  for (int i = 1; i < threads; ++i) helpers_.emplace_back([this, i] { help(i); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  jobs_posted_.add(1);
  jobs_posted_.wake_all();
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
  ++job_number_;
  unfinished_.add(static_cast<int>(job.count));
  unclaimed_ = job.count;
  jobs_posted_.add(1);
  jobs_posted_.wake_all();
  run_unclaimed_tasks(0);
  timed(Stint::Kind::Waiting, nullptr, [this] {
    for (int left = unfinished_.get(); left > 0;) left = unfinished_.wait_for_change(left, spinner_, callers_patience_);
  });

  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

// A thread reads job_ only while it holds a claim, so the caller never has to wait for a helper to wake.
void ThreadPool::run_unclaimed_tasks(int thread) {
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    const int64_t task = choose_task(thread, job_.count - left);
    try {
      timed(Stint::Kind::Task, nullptr, [&] { job_.call(job_.task, task); });
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_ || task < failed_task_) {
        failure_ = std::current_exception();
        failed_task_ = task;
      }
    }
    if (unfinished_.add(-1) == 0) unfinished_.wake_all();
    left = unclaimed_;
  }
}

// There are as many early claims as first tasks, so each finds one.
int64_t ThreadPool::choose_task(int thread, int64_t claim) {
  const int64_t first_tasks = std::min(job_.count, std::ssize(taken_));
  if (claim >= first_tasks) return claim;
  int64_t task = thread % first_tasks;
  while (taken_[task].in_job.exchange(job_number_, std::memory_order_relaxed) == job_number_) {
    task = (task + 1) % first_tasks;
  }
  return task;
}

void ThreadPool::help(int thread) {
  Patience patience;
  for (int seen = 0; !stopping_; seen = jobs_posted_.wait_for_change(seen, spinner_, patience)) {
    run_unclaimed_tasks(thread);
  }
}

}  // namespace bivy
