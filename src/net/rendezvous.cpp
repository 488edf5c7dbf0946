#include "net/rendezvous.h"

#include <fmt/format.h>

#include <set>
#include <sstream>
#include <vector>

#include "base/text.h"
#include "net/shared_memory.h"
#include "net/tcp_listener.h"
#include "net/tcp_transport.h"
#include "net/wait.h"

namespace bivy::net {
namespace {

// An address is "IP:PORT DOMAIN HOST_NAME". Ranks try shared memory if all have one domain and it is not this one.
constexpr std::string_view kTcpOnly = "tcp";

}  // namespace

TransportChoice transport_named(std::string_view name) {
  if (name == "auto") return TransportChoice::Auto;
  if (name == "tcp") return TransportChoice::Tcp;
  throw InputError("--transport is {}, which this release does not have. Use auto or tcp.", quote(name));
}

Rendezvous::Rendezvous(GroupOptions options) : options_(std::move(options)) {
  if (options_.size == 1) return;
  BIVY_CHECK(options_.size > 1 && !options_.secret.empty());
  alarm_ = std::make_shared<Alarm>();
  listener_ = std::make_unique<TcpListener>(options_.host);
  const std::string domain =
      options_.transport == TransportChoice::Tcp ? std::string(kTcpOnly) : shared_memory_domain();
  address_ = fmt::format("{} {} {}", listener_->address().text(), domain, host_name());
}

Rendezvous::~Rendezvous() = default;

Communicator Rendezvous::connect(int rank, std::span<const std::string> addresses) {
  BIVY_CHECK(std::ssize(addresses) == options_.size && rank >= 0 && rank < options_.size);
  if (options_.size == 1) return {};
  BIVY_CHECK(listener_ && addresses[rank] == address_);

  std::vector<PeerAddress> peers;
  std::set<std::string, std::less<>> domains;
  for (const std::string& address : addresses) {
    std::string listener;
    std::string domain;
    std::string host;
    std::istringstream(address) >> listener >> domain >> host;
    peers.push_back({HostPort::parse(listener, "a worker's address"), host});
    domains.insert(domain);
  }

  const Mesh mesh = std::exchange(listener_, nullptr)->connect(rank, peers, options_, alarm_);
  Communicator over_tcp(rank, options_.size, make_tcp_transport(mesh), alarm_);
  if (domains.size() > 1 || domains.contains(kTcpOnly)) return over_tcp;
  std::unique_ptr<Transport> shared = try_shared_memory(mesh, over_tcp);
  if (!shared) return over_tcp;
  return {rank, options_.size, std::move(shared), alarm_};
}

std::function<void(std::string)> Rendezvous::aborter() const {
  return [alarm = alarm_](std::string reason) {
    if (alarm) alarm->raise(std::move(reason));
  };
}

}  // namespace bivy::net
