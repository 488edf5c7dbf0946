#include "xla/claim.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "base/random.h"

namespace bivy::xla {
namespace {

constexpr int kMostClaimsOnOne = 64;

}  // namespace

// A claim is the name of a socket that never listens. An abstract name needs no shared folder, and leaves no file.
Claim::Claim(std::span<const std::string> devices) : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  for (int earlier = 0; earlier < kMostClaimsOnOne; ++earlier) {
    for (size_t i = 0; i < devices.size(); ++i) {
      sockaddr_un address{.sun_family = AF_UNIX};
      fmt::format_to(&address.sun_path[1], "bivy-device-{:016x}-{}", named_stream(0, devices[i]), earlier);
      if (bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) {
        index_ = i;
        return;
      }
      if (errno != EADDRINUSE) return;
    }
  }
}

Claim::~Claim() { close(socket_); }

}  // namespace bivy::xla
