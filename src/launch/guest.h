#pragma once

#include <filesystem>
#include <thread>

#include "net/descriptor.h"

namespace bivy::launch {

/// Makes a process that start.sh unpacked a tidy guest on its node, and does nothing in any other. It loads what it
/// could need later and removes its files at once, so that no way of ending leaves them behind. And it dies with the
/// process that started it, so that an engine which restarts a task never has two copies of it.
///
/// A device's plugin opens its files late, so those stay until the end. What a killed guest leaves, the next removes.
class Guest {
 public:
  explicit Guest(bool needs_rdma);
  ~Guest();
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;

 private:
  std::filesystem::path home_;
  /// Shows that the files are in use.
  net::Descriptor lock_;
  std::jthread watcher_;
};

}  // namespace bivy::launch
