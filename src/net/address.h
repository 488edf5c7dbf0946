#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace bivy::net {

struct HostPort {
  /// A name or an IP address, without brackets.
  std::string host;
  uint16_t port = 0;

  /// Reads HOST:PORT or [IPV6]:PORT. `option` names the text's source in an InputError.
  static HostPort parse(std::string_view text, std::string_view option);
  std::string text() const;
};

std::string host_name();

/// The IP address and port on which `address` can be listened to. Throws InputError if there is none, saying why.
HostPort listenable(const HostPort& address);

struct Route {
  /// The IP address and port that answered.
  HostPort remote;
  /// The IP address from which this host reached it.
  std::string local;
};

/// Connects to `address` and hangs up. Throws PeerError with the system's reason if nothing answers in time.
Route find_route(const HostPort& address, std::chrono::milliseconds timeout);

}  // namespace bivy::net
