#pragma once

#include <functional>
#include <string>
#include <utility>

#include "base/thread_pool.h"
#include "train/kind/piece_runner.h"

namespace bivy::train {

/// Does a KindTask on this process's own threads.
class LocalRunner final : public PieceRunner {
 public:
  using MakeWork = std::function<Work(const KindTask&)>;

  LocalRunner(std::string cache, int threads, MakeWork make_work, std::function<void()> check_in)
      : cache_(std::move(cache)), pool_(threads), make_work_(std::move(make_work)), check_in_(std::move(check_in)) {}

  std::string cache() const override { return cache_; }
  void lend(const std::vector<std::string>& /*files*/) override {}

  void run(const Order& task, const std::vector<int64_t>& sizes, std::string /*phase*/, const Take& take) override {
    const Work work = make_work_(std::get<KindTask>(task));
    const int64_t round = int64_t{4} * pool_.size();
    for (int64_t first = 0; first < std::ssize(sizes); first += round) {
      std::vector<PieceResult> results(std::min(round, std::ssize(sizes) - first));
      pool_.run(std::ssize(results), [&](int64_t i) { results[i] = work(first + i, check_in_); });
      std::ranges::for_each(results, take);
    }
  }

 private:
  std::string cache_;
  ThreadPool pool_;
  MakeWork make_work_;
  std::function<void()> check_in_;
};

}  // namespace bivy::train
