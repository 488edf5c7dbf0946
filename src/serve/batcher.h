#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "models/inference.h"

namespace bivy::serve {

/// Runs together the rows of the requests that came while it was busy. It has no thread, and never waits for more: one
/// of the callers does the work.
class Batcher {
 public:
  /// `inference` must outlive it.
  explicit Batcher(models::Inference& inference) : inference_(inference) {}

  /// Safe to call from many threads. What it throws is the fault of these rows alone.
  TensorMap run(const TensorMap& rows, int64_t count);

 private:
  struct Request {
    const TensorMap& rows;
    int64_t count;
    TensorMap results;
    std::exception_ptr failure;
    bool done = false;
    std::condition_variable turn;
  };

  void run_together(std::span<Request* const> requests) noexcept;

  models::Inference& inference_;
  std::mutex mutex_;
  /// The first is doing the work.
  std::deque<Request*> queue_;
};

}  // namespace bivy::serve
