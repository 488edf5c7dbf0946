#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/message.h"
#include "net/frame.h"

// What travels on a member's stream:
//
//   coordinator: challenge  CHALLENGE
//   member:      hello      CHALLENGE VERSION HOST PID RANK-OR-NOTHING PROOF
//   coordinator: welcome    RANK HEARTBEAT-MILLISECONDS PROOF, or else: refusal REASON
//   either:      message    KIND BODY-LENGTH BYTES, then: more BYTES, until the body is whole
//   either:      heartbeat
//
// The challenge, the hello and the refusal must never change, so that any two versions can tell that they differ.
namespace bivy::cluster {

using net::encode_frame;
using net::Frame;

/// The gRPC method of these streams.
inline constexpr const char* kJoinMethod = "/bivy.Coordinator/Join";

/// `challenges` is the coordinator's followed by the member's, and by the stream's binding.
std::string join_proof(std::string_view secret, std::string_view role, std::string_view challenges);

std::vector<std::string> frames_of(const Message& message);

/// Puts the frames of messages together again.
class MessageAssembler {
 public:
  /// Takes any frame that may follow the welcome, and returns the message that it completes.
  std::optional<Message> take(const Frame& frame);

 private:
  std::optional<Message> partial_;
  size_t length_ = 0;
};

}  // namespace bivy::cluster
