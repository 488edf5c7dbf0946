#pragma once

#include <optional>
#include <thread>

namespace bivy {

/// Keeps a thread on the core of the one that it works for. Where the system refuses that, the thread stays free.
class Tether {
 public:
  explicit Tether(std::jthread& thread) : thread_(&thread) {}

  /// To the core that the caller is on now. It costs next to nothing unless the caller has moved.
  void tie();
  /// Lets it run wherever the caller may.
  void untie();

 private:
  std::jthread* thread_;
  std::optional<int> core_;
};

}  // namespace bivy
