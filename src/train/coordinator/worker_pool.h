#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/coordinator.h"
#include "data/storage/relay.h"
#include "launch/engine.h"
#include "train/coordinator/first_workers.h"
#include "train/coordinator/settings.h"
#include "train/protocol/messages.h"
#include "train/run/observer.h"
#include "train/run/run_folder.h"

namespace bivy::train {

/// A job's workers as they come and go, each known by its id. A newcomer may take the id of one that has left.
class WorkerPool {
 public:
  struct News {
    enum class Kind : uint8_t { Joined, Left, Replied };

    Kind kind = Kind::Replied;
    int worker = 0;
    Reply reply;
  };

  /// Starts the workers, and waits for enough of them to join.
  WorkerPool(const PoolSettings& settings, launch::Engine& engine, RunFolder& folder, const Observer& observer);
  /// Dismisses them.
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  /// In order.
  std::vector<int> ids() const;
  /// Such as `worker 1 (process 7 on "node")`.
  std::string name_of(int worker) const;
  int64_t threads_of(int worker) const;
  const Introduction& introduction_of(int worker) const { return workers_.at(worker).introduction; }
  /// The IP address at which other hosts reach this one, if any has.
  const std::string& coordinators_host() const { return coordinators_host_; }
  /// Writes members.json, with these workers as the ranks. The last of them are the servers.
  void publish(const std::vector<int>& group);

  /// The folder in which workers leave what is too large for a message.
  std::string cache() const { return folder_.paths().cache(); }
  /// Lets workers that cannot see these files read them through the coordinator.
  void lend(const std::vector<std::string>& files) { relay_->lend_files(files); }
  void send(int worker, const cluster::Message& message) { coordinator_->send(worker, message); }
  void send(int worker, const Order& order) { send(worker, pack(order)); }
  void dismiss(int worker);
  /// For one that is alive but stuck. It counts as lost, though no news says so.
  void evict(int worker);
  /// The time since the pool was made, less any for which this process was suspended or held up.
  std::chrono::duration<double> now() { return awake_.read(Clock::now()); }
  /// How long the job waits for workers.
  std::chrono::duration<double> patience() const { return patience_; }

  /// The next news, if any comes within a moment. A worker's own failure, which would recur, is thrown, and so is one
  /// setback too many. The pool is still of use afterwards.
  std::optional<News> poll();
  /// Throws if this process holds more than --memory. Each poll does this too.
  void check_own_memory();

  /// Too many setbacks with no progress between them end the job, since whatever causes them will not pass. Each loss
  /// of a worker is one.
  void count_setback(std::string_view what);
  void count_progress();

  /// How many of the workers are to be servers. Until training begins, they work like the rest.
  int servers() const { return servers_; }
  /// These count the servers too.
  int wanted() const { return wanted_; }
  int fewest() const { return fewest_; }
  /// Call while there is nothing to do but wait for workers. It throws once that has gone on for too long.
  void wait_for_more(int usable);

 private:
  using Clock = std::chrono::steady_clock;

  void set_up(const JoinedWorker& newcomer);
  void take_on(const JoinedWorker& newcomer);
  void lose(int worker, std::string_view reason, bool may_live_on);
  void check_setbacks();

  const Observer& observer_;
  RunFolder& folder_;
  std::optional<int64_t> threads_;
  std::optional<int64_t> memory_;
  int servers_;
  int wanted_;
  int fewest_;
  std::chrono::duration<double> patience_;
  Setup setup_;
  std::unique_ptr<data::RelayServer> relay_;
  std::unique_ptr<launch::Launcher> launcher_;
  std::unique_ptr<cluster::Coordinator> coordinator_;
  std::map<int, JoinedWorker> workers_;
  /// Latecomers that are not Ready yet. No group waits for them.
  std::map<int, JoinedWorker> arriving_;
  /// The most workers that have shared each set of cores.
  std::map<std::string, int> sharing_;
  std::string coordinators_host_;
  /// The number of each server, by worker, as last published.
  std::map<int, int> serving_;
  int setbacks_ = 0;
  /// One that has not been thrown yet.
  std::string last_setback_;
  net::AwakeTime awake_{std::chrono::seconds(2), Clock::now()};
  std::optional<Clock::time_point> short_since_;
  /// How the last process that the launcher started ended.
  std::string last_exit_;
};

}  // namespace bivy::train
