#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <span>

#include "params/shard.h"

namespace bivy::params {

/// A parameter server. It outlives any one group of workers.
class Server {
 public:
  struct Duties {
    /// Called several times a second. It throws to end the service.
    std::function<void()> check_in;
    /// Begins to write this server's part of a step's checkpoint. What is left to do needs nothing of the shard, and
    /// gives a note of it.
    std::function<std::future<std::string>(int64_t step, const Shard& shard)> save;
  };

  /// `layout` must outlive it.
  Server(const Layout& layout, int number, const Pacing& pacing, const optim::Optimizer& optimizer,
         const Origin& origin, Backend& backend);

  /// Answers each worker on a thread of its own, until something is thrown. After a PeerError it can serve a new group.
  [[noreturn]] void serve(std::span<net::Communicator> workers, const Duties& duties);

 private:
  void serve_one(int worker, net::Communicator& pair, const Duties& duties);
  Message answer(int worker, Message& request, const Duties& duties);
  Message dispatch(int worker, const Message::Fields& request, std::unique_lock<std::mutex>& lock);

  /// What has been counted, in all or when a worker was last told.
  struct Tally {
    int64_t dropped = 0;
    int64_t bytes = 0;
  };

  bool dispatches_;
  bool has_backups_;
  std::mutex mutex_;
  std::condition_variable progress_;
  std::condition_variable failed_;
  std::exception_ptr failure_;
  Shard shard_;
  Dispatcher dispatcher_;
  int64_t bytes_ = 0;
  std::vector<Tally> told_;
  /// Only the first worker's thread uses it.
  std::shared_future<std::string> saving_;
};

}  // namespace bivy::params
