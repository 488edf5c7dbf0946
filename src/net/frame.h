#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// What travels on a stream. A frame is a list of byte strings, the first of which names it.
namespace bivy::net {

/// Messages are cut into frames so that a stranger cannot make us hold much, and so that a long one shows signs of
/// life.
constexpr size_t kMaxFrameBytes = size_t{1} << 20U;
/// How much of a long message one frame takes.
constexpr size_t kPieceBytes = kMaxFrameBytes / 2;

std::string encode_frame(std::initializer_list<std::string_view> fields);

/// Throws PeerError unless what the peer sent is well formed.
void require(bool well_formed);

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

}  // namespace bivy::net
