#include "train/coordinator/pool_runner.h"

#include <map>
#include <numeric>

#include "train/coordinator/dealer.h"
#include "train/protocol/readers.h"

namespace bivy::train {
namespace {

/// One pass over the pieces.
class Pass {
 public:
  Pass(WorkerPool& pool, const Order& task, const std::vector<int64_t>& sizes, bool awaits_storage)
      : pool_(pool),
        task_(pack(task)),
        dealer_(sizes, std::holds_alternative<Trials>(task)),
        awaits_storage_(awaits_storage) {
    for (const int worker : pool.ids()) welcome(worker);
  }

  /// Gives the results of a run of pieces, if any come within a moment. `taken` pieces' results have been used.
  std::optional<PiecesRead> poll(int64_t taken) {
    if (const std::optional<int> stuck = dealer_.stuck_worker(pool_.now())) {
      pool_.evict(*stuck);
      lose(*stuck);
    }
    for (const auto& [worker, first, count] : dealer_.deal(taken, pool_.now())) {
      pool_.send(worker, ReadPieces{first, count});
    }
    if (!dealer_.has_workers()) pool_.wait_for_more(0);

    std::optional<WorkerPool::News> news = pool_.poll();
    if (!news) return std::nullopt;
    if (news->kind == WorkerPool::News::Kind::Replied) return hear(news->worker, news->reply);
    if (news->kind == WorkerPool::News::Kind::Left) {
      lose(news->worker);
    } else {
      welcome(news->worker);
      pool_.publish(pool_.ids());
    }
    return std::nullopt;
  }

  bool is_busy() const { return dealer_.is_busy(); }

 private:
  void welcome(int worker) {
    pool_.send(worker, task_);
    dealer_.add(worker, readers_for(pool_.threads_of(worker), awaits_storage_));
  }

  void lose(int worker) {
    dealer_.remove(worker);
    pool_.publish(pool_.ids());
  }

  std::optional<PiecesRead> hear(int worker, Reply& reply) {
    if (const auto* failure = std::get_if<Failure>(&reply)) throw PeerError("worker {}: {}", worker, failure->message);
    if (const auto* pulse = std::get_if<Pulse>(&reply)) {
      dealer_.hear(worker, pulse->activity, pool_.now());
      return std::nullopt;
    }
    pool_.count_progress();
    if (!dealer_.finish(worker, pool_.now())) return std::nullopt;
    return std::get<PiecesRead>(std::move(reply));
  }

  WorkerPool& pool_;
  cluster::Message task_;
  Dealer dealer_;
  bool awaits_storage_;
};

}  // namespace

void PoolRunner::lend(const std::vector<std::string>& files) {
  reads_remote_files_ = is_any_remote(files);
  pool_.lend(files);
}

void PoolRunner::run(const Order& task, const std::vector<int64_t>& sizes, std::string phase, const Take& take) {
  Status status{.phase = std::move(phase), .total = std::reduce(sizes.begin(), sizes.end())};
  const bool awaits_storage =
      !std::holds_alternative<Trials>(task) && (reads_remote_files_ || !data::is_local(cache()));
  Pass pass(pool_, task, sizes, awaits_storage);
  std::map<int64_t, PiecesRead> waiting;
  // A copy of a run must end too, or its results would come in the next pass.
  for (int64_t taken = 0; taken < std::ssize(sizes) || pass.is_busy();) {
    if (observer_.wants_stop()) throw Interrupted();
    observer_.progress(status);
    if (std::optional<PiecesRead> read = pass.poll(taken)) waiting.emplace(read->first, std::move(*read));
    while (const auto next = waiting.extract(taken)) {
      if (!next.mapped().fault.empty()) throw InputError("{}", next.mapped().fault);
      for (const PieceResult& result : next.mapped().results) {
        take(result);
        pool_.check_own_memory();
        status.done += sizes[taken++];
      }
    }
  }
}

}  // namespace bivy::train
