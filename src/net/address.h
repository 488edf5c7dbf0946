#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

/// The IP addresses of a name, with IPv4 first, so that both ends take "localhost" to mean the same. Throws PeerError
/// if it has none.
std::vector<std::string> resolve(const std::string& host);

bool is_loopback(std::string_view ip);

struct Route {
  /// The IP address and port that answered.
  HostPort remote;
  /// The IP address from which this host reached it.
  std::string local;
};

/// Connects to `address` and hangs up. Throws PeerError with the system's reason if nothing answers in time.
Route find_route(const HostPort& address, std::chrono::milliseconds timeout);

}  // namespace bivy::net
