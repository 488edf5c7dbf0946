#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "net/address.h"
#include "net/descriptor.h"

namespace bivy::net {

/// The ports that a firewall allows. By default, whichever the system gives.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;

  /// Reads FIRST-LAST, or one port. Empty text is the default.
  static PortRange parse(std::string_view text);
};

struct Listening {
  Descriptor socket;
  /// An IP address, and the port that was bound.
  HostPort address;
};

/// Port 0 is any free one of `ports`. It is bound once and kept, so no other job can take it in between. Throws
/// InputError, saying why, if there is none.
Listening listen_on(const HostPort& address, PortRange ports = {});

/// This host's IP addresses, with those that other hosts are most likely to reach first, and loopback last.
std::vector<std::string> own_addresses();

}  // namespace bivy::net
