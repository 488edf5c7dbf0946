#include "net/tcp_transport.h"

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <netinet/tcp.h>

#include <array>

#include "net/wait.h"

namespace bivy::net {
namespace {

using Socket = asio::generic::stream_protocol::socket;

/// In the host's byte order, like the tensors that follow it.
struct Header {
  uint64_t label = 0;
  uint64_t length = 0;

  friend bool operator==(const Header&, const Header&) = default;
};

/// What is left of a header and its body, which move together in one system call.
template <typename Buffer>
struct Remainder {
  std::array<Buffer, 2> parts;

  bool has_header() const { return parts[0].size() == 0; }
  bool done() const { return has_header() && parts[1].size() == 0; }
  void consume(size_t bytes) {
    const size_t of_header = std::min(bytes, parts[0].size());
    parts[0] += of_header;
    parts[1] += bytes - of_header;
  }
};

/// A cut between two workers is one that the coordinator cannot see. Their kernels can, in about 15 s, and these tell
/// it from a slow peer: an idle connection is probed, and a busy one has its retransmissions counted.
void probe_when_idle(int socket) {
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
  for (const auto& [option, value] : {std::pair(TCP_KEEPIDLE, 5), {TCP_KEEPINTVL, 2}, {TCP_KEEPCNT, 5}}) {
    setsockopt(socket, IPPROTO_TCP, option, &value, sizeof(value));
  }
}

bool is_unanswered(int socket) {
  constexpr int kMostRetransmissions = 6;
  tcp_info info{};
  socklen_t size = sizeof(info);
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_retransmits >= kMostRetransmissions;
}

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const Mesh& mesh) : alarm_(mesh.alarm), deadline_(mesh.deadline) {
    for (const Link& link : mesh.links) {
      names_.push_back(link.peer);
      Socket& socket = sockets_.emplace_back(io_);
      if (!link.socket) continue;
      socket.assign({AF_UNSPEC, IPPROTO_TCP}, link.socket.duplicate().release());
      socket.non_blocking(true);
      probe_when_idle(socket.native_handle());
    }
  }

  std::string_view name() const override { return "tcp"; }

  void exchange(uint64_t label, Outgoing out, Incoming in) override {
    const Header sent{label, out.bytes.size()};
    Header received;
    Remainder<asio::const_buffer> sending;
    Remainder<asio::mutable_buffer> receiving;
    if (out.to != kNobody) sending.parts = {{{&sent, sizeof(sent)}, {out.bytes.data(), out.bytes.size()}}};
    if (in.from != kNobody) receiving.parts = {{{&received, sizeof(received)}, {in.bytes.data(), in.bytes.size()}}};

    Wait wait(*alarm_, deadline_);
    while (!sending.done() || !receiving.done()) {
      const bool wrote = advance(sending, out.to);
      const bool read = advance(receiving, in.from);
      if (read && receiving.has_header() && received != Header{label, in.bytes.size()}) {
        throw out_of_step(names_[in.from]);
      }
      if (wrote || read) {
        wait.restart();
      } else if (!wait.spin()) {
        sleep(wait, sending.done() ? kNobody : out.to, receiving.done() ? kNobody : in.from);
      }
    }
  }

 private:
  /// Moves what it can without waiting, and says whether that was anything.
  template <typename Buffer>
  bool advance(Remainder<Buffer>& remainder, int peer) {
    if (remainder.done()) return false;
    asio::error_code error;
    if constexpr (std::is_same_v<Buffer, asio::const_buffer>) {
      remainder.consume(sockets_[peer].write_some(remainder.parts, error));
    } else {
      remainder.consume(sockets_[peer].read_some(remainder.parts, error));
    }
    if (error && error != asio::error::would_block) throw hung_up(names_[peer]);
    return !error;
  }

  void sleep(Wait& wait, int to, int from) {
    wait.check(names_[from != kNobody ? from : to]);
    const auto handle = [&](int peer) { return peer == kNobody ? -1 : sockets_[peer].native_handle(); };
    for (const int peer : {to, from}) {
      if (peer != kNobody && is_unanswered(handle(peer))) throw PeerError("{} is out of reach.", names_[peer]);
    }
    std::array watched{pollfd{.fd = handle(to), .events = POLLOUT}, pollfd{.fd = handle(from), .events = POLLIN}};
    wait.sleep(watched);
  }

  std::shared_ptr<Alarm> alarm_;
  std::chrono::milliseconds deadline_;
  asio::io_context io_;
  std::vector<Socket> sockets_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const Mesh& mesh) { return std::make_unique<TcpTransport>(mesh); }

}  // namespace bivy::net
