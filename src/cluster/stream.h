#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "net/address.h"

// All that the cluster uses of gRPC: two-way streams of frames.
namespace bivy::cluster {

/// Thread-safe. Only `await_end` waits.
class Stream {
 public:
  Stream() = default;
  virtual ~Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// Queues frames back to back. They are dropped if the stream is closing.
  virtual void send(std::vector<std::string> frames) = 0;
  /// Ends the stream after what is queued.
  virtual void close() = 0;
  /// Ends the stream now.
  virtual void cancel() = 0;
  /// Waits until the stream has ended, or until nothing has left its queue for `patience`.
  virtual void await_end(std::chrono::milliseconds patience) = 0;
};

/// Called one at a time on gRPC's threads, possibly after the stream's owner is gone. They must not throw.
struct StreamHandlers {
  std::function<void(std::string_view frame)> on_frame;
  std::function<void()> on_end;
};

/// `address` holds an IP address. If nothing answers there, the stream ends.
std::shared_ptr<Stream> open_stream(const net::HostPort& address, StreamHandlers handlers);

class StreamServer {
 public:
  using Accept = std::function<StreamHandlers(std::shared_ptr<Stream>)>;

  StreamServer(const net::HostPort& address, Accept accept);
  /// Gives open streams a moment to end, and cancels the rest.
  ~StreamServer();
  StreamServer(const StreamServer&) = delete;
  StreamServer& operator=(const StreamServer&) = delete;

  uint16_t port() const { return static_cast<uint16_t>(port_); }

 private:
  struct Service;

  std::unique_ptr<Service> service_;
  int port_ = 0;
};

}  // namespace bivy::cluster
