#include "cluster/protocol.h"

#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "net/secret.h"

namespace bivy::cluster {
namespace {

constexpr size_t kMaxFields = 16;
constexpr size_t kPieceBytes = kMaxFrameBytes / 2;

void require(bool well_formed) {
  if (!well_formed) throw PeerError("it does not speak Bivy's protocol");
}

int64_t read_number(std::string_view digits) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  require(error == std::errc() && end == digits.end());
  return number;
}

}  // namespace

// Each field is its length in decimal, a colon and its bytes.
std::string encode_frame(std::initializer_list<std::string_view> fields) {
  std::string bytes;
  for (const std::string_view field : fields) bytes.append(std::to_string(field.size())).append(":").append(field);
  BIVY_CHECK(bytes.size() <= kMaxFrameBytes);
  return bytes;
}

Frame::Frame(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t colon = bytes.find(':');
    require(colon != std::string_view::npos && fields_.size() < kMaxFields);
    const auto length = static_cast<size_t>(read_number(bytes.substr(0, colon)));
    bytes.remove_prefix(colon + 1);
    require(length <= bytes.size());
    fields_.push_back(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
}

std::string_view Frame::text(size_t field) const {
  require(field < fields_.size());
  return fields_[field];
}

int64_t Frame::number(size_t field) const { return read_number(text(field)); }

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
