#include "net/frame.h"

#include <charconv>

#include "base/error.h"

namespace bivy::net {
namespace {

constexpr size_t kMaxFields = 16;

int64_t read_number(std::string_view digits) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  require(error == std::errc() && end == digits.end());
  return number;
}

}  // namespace

void require(bool well_formed) {
  if (!well_formed) throw PeerError("it does not speak Bivy's protocol");
}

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

}  // namespace bivy::net
