#include "session/letter.h"

#include "data/safetensors.h"
#include "net/frame.h"

namespace bivy::session {

cluster::Message pack(const Letter& letter) {
  cluster::Message message{kLetter, letter.fields.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"};
  data::emit_safetensors(letter.tensors, [&](std::string_view bytes) { message.body += bytes; });
  if (message.body.size() > cluster::kMaxBodyBytes) {
    throw InputError(
        "more than 2 GB would go to or from a task at once. Use smaller tensors, or `bivy train --servers`.");
  }
  return message;
}

Letter unpack(std::string_view body) {
  const size_t end = body.find('\n');
  net::require(end != std::string_view::npos);
  return {Json::parse(body.substr(0, end)), data::parse_safetensors(body.substr(end + 1), "a task's message")};
}

}  // namespace bivy::session
