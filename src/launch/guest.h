#pragma once

#include <thread>

namespace bivy::launch {

/// Makes a process that start.sh unpacked a tidy guest on its node, and does nothing in any other. It loads what it
/// could need later and removes its files at once, so that no way of ending leaves them behind. And it dies with the
/// process that started it, so that an engine which restarts a task never has two copies of it.
class Guest {
 public:
  explicit Guest(bool needs_rdma);

 private:
  std::jthread watcher_;
};

}  // namespace bivy::launch
