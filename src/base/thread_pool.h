#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/spinner.h"
#include "base/watched_count.h"

namespace bivy {

/// The process's compute threads. They spin briefly between jobs, because a step's kernels come microseconds apart,
/// and then sleep, because a waiting worker must use no CPU. Blocking I/O belongs on other threads.
class ThreadPool {
 public:
  using Clock = std::chrono::steady_clock;

  /// A stretch of one thread's time.
  struct Stint {
    enum class Kind : uint8_t { Task, Waiting, Named };

    Kind kind;
    Clock::time_point begin, end;
    const void* name = nullptr;
  };
  /// A list of stints for each thread, the caller's first.
  using Timeline = std::vector<std::vector<Stint>>;

  /// `threads` counts the caller, which takes part in every job.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(helpers_.size()) + 1; }
  bool busy() const { return busy_.load(std::memory_order_relaxed); }

  /// Calls `task(i)` for each i below `count`, and returns when all have ended. If any throw, the lowest-numbered
  /// task's exception is rethrown. A thread begins with the task of its own number if it can, so that from one call to
  /// the next it keeps to the data that is in its cache. A call made while the pool is busy runs on the calling thread
  /// alone.
  template <typename Task>
  void run(int64_t count, const Task& task) {
    dispatch({count, &task, [](const void* erased, int64_t i) { (*static_cast<const Task*>(erased))(i); }});
  }

  /// Until it is called with null, every task and every wait for one is added to `timeline`.
  void record_to(Timeline* timeline);
  /// Calls `work()`. While the pool is recording, that is a stint of the calling thread.
  template <typename Work>
  void timed(Stint::Kind kind, const void* name, const Work& work) const {
    const Clock::time_point begin = timeline_ == nullptr ? Clock::time_point() : Clock::now();
    work();
    if (timeline_ != nullptr) add_stint({kind, begin, Clock::now(), name});
  }

 private:
  struct Job {
    int64_t count = 0;
    const void* task = nullptr;
    void (*call)(const void*, int64_t) = nullptr;
  };

  /// The number of the last job in which a task was taken.
  struct alignas(64) Taken {
    std::atomic<uint64_t> in_job = 0;
  };

  void dispatch(const Job& job);
  void run_unclaimed_tasks(int thread);
  int64_t choose_task(int thread, int64_t claim);
  void help(int thread);
  void add_stint(const Stint& stint) const;

  Timeline* timeline_ = nullptr;
  Job job_;
  uint64_t job_number_ = 0;
  /// For the first tasks, one for each thread.
  std::vector<Taken> taken_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(64) WatchedCount jobs_posted_;
  std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) WatchedCount unfinished_;
  alignas(64) Spinner spinner_;
  alignas(64) Patience callers_patience_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int64_t failed_task_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace bivy
