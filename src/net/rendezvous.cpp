#include "net/rendezvous.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <sstream>
#include <vector>

#include "base/text.h"
#include "net/encrypted_transport.h"
#include "net/tcp_listener.h"
#include "net/tcp_transport.h"
#include "net/ucx_transport.h"
#include "net/wait.h"

namespace bivy::net {
namespace {

// An address is "IP:PORT DOMAIN HOST_NAME". Ranks try shared memory if all have one domain and it is not this one.
constexpr std::string_view kTcpOnly = "tcp";

}  // namespace

TransportChoice transport_named(std::string_view name) {
  if (name == "auto") return TransportChoice::Auto;
  if (name == "tcp") return TransportChoice::Tcp;
  if (name == "rdma") return TransportChoice::Rdma;
  throw InputError("--transport cannot be {}. Use auto, tcp or rdma.", quote(name));
}

void load_transport(TransportChoice choice) {
  if (choice != TransportChoice::Tcp) load_ucx(choice == TransportChoice::Rdma ? Fabric::Rdma : Fabric::SharedMemory);
}

std::vector<std::string> rdma_devices() {
  std::vector<std::string> names;
  std::error_code none;
  for (const auto& device : std::filesystem::directory_iterator("/sys/class/infiniband", none)) {
    names.push_back(device.path().filename());
  }
  return names;
}

Rendezvous::Rendezvous(GroupOptions options) : options_(std::move(options)) {
  if (options_.size == 1) return;
  BIVY_CHECK(options_.size > 1 && !options_.secret.empty());
  if (options_.transport == TransportChoice::Rdma && rdma_devices().empty()) {
    throw InputError("--transport is rdma, but {} has no RDMA device. Leave it out to use TCP.", quote(host_name()));
  }
  alarm_ = std::make_shared<Alarm>();
  listener_ = std::make_unique<TcpListener>(listen_on(options_.listen, options_.ports));
  HostPort reach = listener_->address();
  if (!options_.advertise.host.empty()) reach.host = resolve(options_.advertise.host).front();
  if (options_.advertise.port != 0) reach.port = options_.advertise.port;
  const std::string domain =
      options_.transport == TransportChoice::Tcp ? std::string(kTcpOnly) : shared_memory_domain();
  address_ = fmt::format("{} {} {}", reach.text(), domain, host_name());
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

  Mesh mesh = std::exchange(listener_, nullptr)->connect(rank, peers, options_, alarm_);
  const auto over_network = [&](std::unique_ptr<Transport> transport) {
    return Communicator(rank, options_.size,
                        options_.encrypt ? encrypted(std::move(transport), mesh) : std::move(transport), alarm_);
  };
  Communicator over_tcp = over_network(make_tcp_transport(mesh));
  const bool rdma = options_.transport == TransportChoice::Rdma;
  if (!rdma && (domains.size() > 1 || domains.contains(kTcpOnly))) return over_tcp;
  std::unique_ptr<Transport> ucx = try_ucx(rdma ? Fabric::Rdma : Fabric::SharedMemory, mesh, over_tcp);
  for (Link& link : mesh.links) link.key += " again";  // no nonce may be used twice with one key
  if (ucx && rdma) return over_network(std::move(ucx));
  if (ucx) return {rank, options_.size, std::move(ucx), alarm_};
  if (!rdma) return over_tcp;
  throw InputError(
      "the workers cannot reach each other over RDMA. Check that the devices' ports are up and that `ulimit -l` is "
      "unlimited, or leave out --transport to use TCP.");
}

std::function<void(std::string)> Rendezvous::aborter() const {
  return [alarm = alarm_](std::string reason) {
    if (alarm) alarm->raise(std::move(reason));
  };
}

}  // namespace bivy::net
