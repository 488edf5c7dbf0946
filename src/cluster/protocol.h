#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/message.h"

// What travels on a member's stream. A frame is a list of byte strings, the first of which names it:
//
//   coordinator: challenge  CHALLENGE
//   member:      hello      CHALLENGE VERSION HOST PID RANK-OR-NOTHING PROOF
//   coordinator: welcome    RANK HEARTBEAT-MILLISECONDS PROOF, or else: refusal REASON
//   either:      message    KIND BODY-LENGTH BYTES, then: more BYTES, until the body is whole
//   either:      heartbeat
//
// The challenge, the hello and the refusal must never change, so that any two versions can tell that they differ.
namespace bivy::cluster {

/// Messages are cut into frames so that a stranger cannot make us hold much, and so that a long one shows signs of
/// life.
constexpr size_t kMaxFrameBytes = size_t{1} << 20U;

std::string encode_frame(std::initializer_list<std::string_view> fields);

/// A view of an encoded frame. Malformed bytes throw PeerError.
class Frame {
 public:
  explicit Frame(std::string_view bytes);

  bool is(std::string_view name) const { return text(0) == name; }
  std::string_view text(size_t field) const;
  int64_t number(size_t field) const;

 private:
  std::vector<std::string_view> fields_;
};

/// `challenges` is the coordinator's followed by the member's.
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
