#include "cluster/protocol.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "net/secret.h"

namespace bivy::cluster {

using net::kPieceBytes;
using net::require;

std::string join_proof(std::string_view secret, std::string_view role, std::string_view challenges) {
  return net::prove(secret, {"bivy join", role, challenges});
}

std::vector<std::string> frames_of(const Message& message) {
  const std::string_view body = message.body;
  if (body.size() > kMaxBodyBytes) {
    throw Error("the {} message has {} bytes, and the most that the coordinator and a worker can exchange is {}.",
                quote(message.kind), with_commas(std::ssize(body)), with_commas(kMaxBodyBytes));
  }
  std::vector<std::string> frames;
  frames.push_back(encode_frame({"message", message.kind, std::to_string(body.size()), body.substr(0, kPieceBytes)}));
  for (size_t start = kPieceBytes; start < body.size(); start += kPieceBytes) {
    frames.push_back(encode_frame({"more", body.substr(start, kPieceBytes)}));
  }
  return frames;
}

std::optional<Message> MessageAssembler::take(const Frame& frame) {
  if (frame.is("heartbeat")) return std::nullopt;
  require(frame.is(partial_ ? "more" : "message"));
  const std::string_view piece = frame.text(partial_ ? 1 : 3);
  if (!partial_) {
    length_ = static_cast<size_t>(frame.number(2));
    require(length_ <= kMaxBodyBytes);
    partial_ = Message{.kind = std::string(frame.text(1))};
    partial_->body.reserve(length_);
  }
  require(piece.size() <= length_ - partial_->body.size());
  partial_->body += piece;
  return partial_->body.size() == length_ ? std::exchange(partial_, std::nullopt) : std::nullopt;
}

}  // namespace bivy::cluster
