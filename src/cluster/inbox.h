#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "cluster/protocol.h"

namespace bivy::cluster {

/// What a member has heard from the coordinator. gRPC's threads fill it, and may hold it for longer than the Member.
class Inbox {
 public:
  using Handler = std::function<void(std::string)>;

  explicit Inbox(std::string coordinator) : coordinator_(std::move(coordinator)) {}

  void hear(std::string_view bytes);
  /// Records that the coordinator is gone, unless that is known.
  void close(std::string_view why);
  /// Closes the inbox after more than `limit` calls in a row with nothing heard, and says whether it is closed.
  /// Counting calls, not seconds, means that time spent suspended is not held against the coordinator.
  bool count_silence(int64_t limit, std::string_view why);

  /// The coordinator's next frame of the handshake. Throws PeerError if none comes.
  std::string await_handshake(std::chrono::steady_clock::time_point deadline);
  /// Throws PeerError once the inbox is closed and empty.
  std::optional<Message> take(bool wait);

  void on_close(Handler handler);
  void on_message(const std::string& kind, Handler handler);
  void drop_handlers();

 private:
  void close_locked(std::string_view why);

  std::string coordinator_;
  std::mutex mutex_;
  std::condition_variable news_;
  int handshake_frames_left_ = 2;
  std::deque<std::string> handshake_;
  MessageAssembler assembler_;
  std::deque<Message> messages_;
  int64_t silences_ = 0;
  /// For the user. Empty while the coordinator is there.
  std::string farewell_;
  Handler on_close_;
  std::map<std::string, Handler, std::less<>> on_message_;
};

}  // namespace bivy::cluster
