#pragma once

#include <string_view>
#include <utility>

namespace bivy::net {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of a system call. If that failed, throws an Error that says "could not `action`", and why.
  Descriptor(int fd, std::string_view action);
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  Descriptor duplicate() const;

 private:
  int fd_ = -1;
};

}  // namespace bivy::net
