#include "cli/engine/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace bivy::cli::engine {

Channel::Channel() {
  struct stat status = {};
  if (fstat(STDIN_FILENO, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    throw InputError("`bivy engine` is for the Python package, which starts it by itself. Use `import bivy`.");
  }
  socket_ = net::Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "take the socket");
  const net::Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  dup2(nothing.get(), STDIN_FILENO);
}

bool Channel::read(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), MSG_WAITALL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

void Channel::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return;
    bytes = bytes.subspan(count);
  }
}

std::optional<Message> Channel::receive() const {
  uint64_t length = 0;
  if (!read(std::as_writable_bytes(std::span(&length, 1)))) return std::nullopt;
  std::string text(length, ' ');
  if (!read(std::as_writable_bytes(std::span(text)))) return std::nullopt;

  Json header = Json::parse(text);
  Message message = {.body = std::move(header.at(0))};
  for (const Json& entry : header.at(1)) {
    const DType dtype = dtype_named(entry.at(1).get<std::string>());
    const auto shape = entry.at(2).get<Extents>();
    const Tensor tensor(dtype, shape, allocate_aligned(element_count(shape) * size_of(dtype)));
    if (!read(tensor.bytes())) return std::nullopt;
    message.tensors.emplace(entry.at(0).get<std::string>(), tensor);
  }
  return message;
}

void Channel::send(const Message& message) const {
  Json entries = Json::array();
  for (const auto& [name, tensor] : message.tensors) {
    entries.push_back(Json::array({name, name_of(tensor.dtype()), tensor.shape()}));
  }
  const std::string text = Json::array({message.body, entries}).dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t length = text.size();
  const std::scoped_lock lock(sending_);
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(text)));
  for (const auto& [name, tensor] : message.tensors) write(tensor.bytes());
}

bool Channel::is_clear() const {
  pollfd watched = {.fd = socket_.get(), .events = POLLOUT};
  return poll(&watched, 1, 0) > 0;
}

bool Channel::hung_up(int milliseconds) const {
  pollfd watched = {.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&watched, 1, milliseconds) > 0;
}

}  // namespace bivy::cli::engine
