#pragma once

#include <functional>

#include "base/thread_pool.h"
#include "net/communicator.h"
#include "train/messages.h"

namespace bivy::train {

/// A training worker's line to its coordinator.
struct Uplink {
  /// Whether it has been told to stop. Throws once the job is over.
  std::function<bool()> check_in;
  std::function<void(const Reply&)> send;
};

/// The training loop, as every worker runs it.
void run_steps(const Train& order, ThreadPool& pool, net::Communicator& group, const Uplink& uplink);

}  // namespace bivy::train
