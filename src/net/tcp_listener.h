#pragma once

#include <memory>
#include <span>
#include <string>

#include "net/address.h"
#include "net/rendezvous.h"
#include "net/transport.h"

namespace bivy::net {

struct PeerAddress {
  /// An IP address and port.
  HostPort listener;
  std::string host_name;
};

/// A rank's listening socket, from which it makes a connection to every other rank.
class TcpListener {
 public:
  /// Listens on any free port of `ip`.
  explicit TcpListener(const std::string& ip);

  const HostPort& address() const { return address_; }

  /// Both ends of each connection prove the secret. Whoever else connects meanwhile is dropped. Stops listening.
  Mesh connect(int rank, std::span<const PeerAddress> peers, const GroupOptions& options, std::shared_ptr<Alarm> alarm);

 private:
  Descriptor socket_;
  HostPort address_;
};

}  // namespace bivy::net
