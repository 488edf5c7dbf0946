#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "cluster/coordinator.h"
#include "launch/launcher.h"
#include "train/job/job.h"
#include "train/messages.h"
#include "train/observer.h"

namespace bivy::train {

/// The user asked for a stop while there was nothing to save.
class Interrupted : public Error {
 public:
  Interrupted() : Error("stopped before training began.") {}
};

/// A job's workers, as its coordinator sees them. A worker's failure or loss is thrown from whichever call meets it.
class Crew {
 public:
  struct Heard {
    int rank;
    Reply reply;
  };

  /// Starts the workers, which run `program`, and waits for all of them to join.
  Crew(const Job& job, const std::filesystem::path& program, const std::filesystem::path& logs,
       const Observer& observer);
  /// Dismisses them.
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  const std::vector<cluster::MemberInfo>& members() const { return members_; }
  int size() const { return static_cast<int>(members_.size()); }

  void send(int rank, const Order& order);
  void send_to_all(const Order& order);
  /// The next reply, if one comes within a moment.
  std::optional<Heard> poll();
  /// Waits for the next reply. Throws Interrupted if the observer wants a stop.
  Heard receive();

 private:
  void gather(int workers, std::chrono::seconds timeout);
  [[noreturn]] void fail(const cluster::MemberInfo& member, const Failure& failure);
  [[noreturn]] void lose(const cluster::Event& lost);

  const Observer& observer_;
  // Outlives the coordinator, so that workers can leave by themselves when it hangs up.
  std::unique_ptr<launch::Launcher> launcher_;
  std::unique_ptr<cluster::Coordinator> coordinator_;
  std::vector<cluster::MemberInfo> members_;
};

}  // namespace bivy::train
