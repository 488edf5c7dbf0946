#pragma once

#include <span>
#include <string>

namespace bivy::xla {

/// One of a host's devices, taken so that other processes prefer the rest. The kernel releases it when the process
/// ends.
class Claim {
 public:
  /// Takes the first of those that have the fewest claims. A name must mean the same device in every process, though
  /// each may see other devices, in another order: some engines put a process's own first.
  explicit Claim(std::span<const std::string> devices);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  size_t index() const { return index_; }

 private:
  int socket_;
  size_t index_ = 0;
};

}  // namespace bivy::xla
