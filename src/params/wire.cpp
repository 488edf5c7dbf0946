#include "params/wire.h"

#include <array>

#include "data/storage/safetensors.h"

namespace bivy::params {
namespace {

struct Header {
  Message::Fields fields;
  /// Of the ids, the values, the sightings and the text, which follow in one body.
  std::array<size_t, 4> lengths{};
};

void move_bytes(net::Communicator& pair, std::span<std::byte> bytes, int from, int64_t& traffic) {
  if (!bytes.empty()) pair.broadcast(bytes, from);
  traffic += std::ssize(bytes);
}

}  // namespace

void send(net::Communicator& pair, const Message& message, int64_t& traffic) {
  std::string body;
  const auto append = [&](const TensorMap& tensors) {
    const size_t before = body.size();
    if (!tensors.empty()) data::emit_safetensors(tensors, [&](std::string_view bytes) { body += bytes; });
    return body.size() - before;
  };
  const Slices& slices = message.slices;
  Header header{message.fields,
                {append(slices.ids), append(slices.values), append(slices.sightings), message.text.size()}};
  body += message.text;
  move_bytes(pair, std::as_writable_bytes(std::span(&header, 1)), pair.rank(), traffic);
  move_bytes(pair, std::as_writable_bytes(std::span(body)), pair.rank(), traffic);
}

Message receive(net::Communicator& pair, int64_t& traffic) {
  Header header;
  move_bytes(pair, std::as_writable_bytes(std::span(&header, 1)), 1 - pair.rank(), traffic);
  const auto [ids, values, sightings, text] = header.lengths;
  std::string body(ids + values + sightings + text, '\0');
  move_bytes(pair, std::as_writable_bytes(std::span(body)), 1 - pair.rank(), traffic);
  const auto parse = [&](size_t first, size_t length) {
    return length == 0 ? TensorMap()
                       : data::parse_safetensors(std::string_view(body).substr(first, length), "a message");
  };
  return {header.fields,
          {parse(0, ids), parse(ids, values), parse(ids + values, sightings)},
          body.substr(ids + values + sightings)};
}

}  // namespace bivy::params
