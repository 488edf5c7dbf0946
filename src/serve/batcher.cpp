#include "serve/batcher.h"

#include <utility>

namespace bivy::serve {

TensorMap Batcher::run(const TensorMap& rows, int64_t count) {
  Request own{rows, count};
  std::unique_lock lock(mutex_);
  queue_.push_back(&own);
  own.turn.wait(lock, [&] { return own.done || queue_.front() == &own; });
  if (!own.done) {
    std::vector<Request*> batch;
    for (int64_t total = 0; Request* request : queue_) {
      total += request->count;
      if (!batch.empty() && (inference_.mixes_rows() || total > inference_.forward().rows_at_once())) break;
      batch.push_back(request);
    }
    lock.unlock();
    run_together(batch);
    lock.lock();
    queue_.erase(queue_.begin(), queue_.begin() + std::ssize(batch));
    if (!queue_.empty()) queue_.front()->turn.notify_one();
    for (Request* request : batch) {
      request->done = true;
      request->turn.notify_one();
    }
  }
  if (own.failure) std::rethrow_exception(own.failure);
  return std::move(own.results);
}

void Batcher::run_together(std::span<Request* const> requests) noexcept {
  try {
    models::Forward& forward = inference_.forward();
    int64_t total = 0;
    for (const Request* request : requests) total += request->count;
    if (requests.size() == 1) {
      requests[0]->results = forward.run_all(requests[0]->rows, total);
      return;
    }
    const TensorMap rows = models::with_rows(requests[0]->rows, total);
    int64_t first = 0;
    for (const Request* request : requests)
      models::copy_rows(request->rows, rows, std::exchange(first, first + request->count));
    const TensorMap results = forward.run_all(rows, total);
    first = 0;
    for (Request* request : requests) {
      request->results = models::slice_rows(results, std::exchange(first, first + request->count), request->count);
    }
  } catch (...) {
    if (requests.size() == 1) requests[0]->failure = std::current_exception();
    for (size_t i = 0; requests.size() > 1 && i < requests.size(); ++i) run_together(requests.subspan(i, 1));
  }
}

}  // namespace bivy::serve
