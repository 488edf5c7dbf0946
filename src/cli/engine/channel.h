#pragma once

#include <nlohmann/json.hpp>

#include <mutex>
#include <optional>

#include "base/json.h"
#include "base/tensor.h"
#include "net/descriptor.h"

namespace bivy::cli::engine {

/// On the wire: the length of a JSON text, in 8 bytes; the text, which is [body, [[name, dtype, shape]...]]; and the
/// bytes of each tensor in that order. Both ends are on one machine, so numbers are in its own byte order.
struct Message {
  Json body = Json::object();
  TensorMap tensors;
};

/// The engine's end of the socket pair. python/bivy/_engine.py is the other.
class Channel {
 public:
  /// Takes the socket away from standard input, so that no process started from here inherits it.
  Channel();

  /// Nothing at end of file.
  std::optional<Message> receive() const;
  /// Does nothing once Python has gone, so that a job still gets to write its checkpoint. Any thread may call it.
  void send(const Message& message) const;
  /// Whether Python has read most of what was sent.
  bool is_clear() const;
  /// Whether Python has closed its end, or does so within the time given.
  bool hung_up(int milliseconds) const;

 private:
  bool read(std::span<std::byte> bytes) const;
  void write(std::span<const std::byte> bytes) const;

  net::Descriptor socket_;
  mutable std::mutex sending_;
};

}  // namespace bivy::cli::engine
