#include "net/listening.h"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <memory>
#include <system_error>
#include <tuple>

#include "base/error.h"
#include "base/text.h"

namespace bivy::net {
namespace {

/// Every other rank may call before this one starts to accept.
constexpr int kBacklog = 4096;

HostPort numeric(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const socklen_t length = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  BIVY_CHECK(getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                         NI_NUMERICHOST | NI_NUMERICSERV) == 0);
  return {host.data(), static_cast<uint16_t>(std::stoi(port.data()))};
}

/// Gives errno, or 0.
int try_to_listen(const std::string& ip, int port, Listening& listening) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(ip.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return EADDRNOTAVAIL;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  listening.socket = Descriptor(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  const int fd = listening.socket.get();
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, kBacklog) != 0 ||
      getsockname(fd, found->ai_addr, &found->ai_addrlen) != 0) {
    return errno;
  }
  listening.address = numeric(found->ai_addr);
  return 0;
}

std::string interface_of_default_route() {
  std::ifstream routes("/proc/net/route");
  for (std::string name, destination, rest; routes >> name >> destination && std::getline(routes, rest);) {
    if (destination == "00000000") return name;
  }
  return "";
}

/// A bridge for containers often has the same address on every node.
bool serves_containers(std::string_view interface) {
  return std::ranges::any_of(std::array{"docker", "br-", "virbr", "cni", "lxc", "lxd", "podman", "veth", "kube"},
                             [&](const char* prefix) { return interface.starts_with(prefix); });
}

}  // namespace

PortRange PortRange::parse(std::string_view text) {
  PortRange range;
  if (text.empty()) return range;
  const auto read = [](std::string_view digits, uint16_t& port) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
    return error == std::errc() && end == digits.end() && port > 0;
  };
  const size_t dash = text.find('-');
  if (!read(text.substr(0, dash), range.first) || !read(text.substr(dash + 1), range.last) ||
      range.last < range.first) {
    throw InputError("--ports is {}, which is not a range of ports. Write it like 30000-30100.", quote(text));
  }
  return range;
}

Listening listen_on(const HostPort& address, PortRange ports) {
  if (address.port != 0) ports = {address.port, address.port};
  std::string cause;
  try {
    const std::string ip = resolve(address.host).front();
    Listening listening;
    int failure = EADDRINUSE;
    for (int port = ports.first; port <= ports.last && failure == EADDRINUSE; ++port) {
      failure = try_to_listen(ip, port, listening);
    }
    if (failure == 0) return listening;
    if (failure == EADDRINUSE && address.port == 0) {
      throw InputError("ports {} to {} of {} are all in use. Widen --ports: each process on a host needs one.",
                       ports.first, ports.last, ip);
    }
    cause = std::generic_category().message(failure);
  } catch (const PeerError& unknown_name) {
    cause = unknown_name.what();
  }
  throw InputError("cannot listen on {}: {}. Pass --listen with an address of this host and a free port, or port 0.",
                   quote(address.text()), cause);
}

std::vector<std::string> own_addresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {"127.0.0.1"};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  const std::string usual = interface_of_default_route();
  std::vector<std::pair<std::tuple<bool, bool, bool, bool>, std::string>> ranked;
  for (const ifaddrs* one = list; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if ((one->ifa_flags & IFF_UP) == 0 || (family != AF_INET && family != AF_INET6)) continue;
    const std::string ip = numeric(one->ifa_addr).host;
    if (ip.starts_with("fe80:")) continue;
    ranked.push_back(
        {{is_loopback(ip), family == AF_INET6, serves_containers(one->ifa_name), one->ifa_name != usual}, ip});
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::string> addresses;
  addresses.reserve(ranked.size());
  for (const auto& [rank, ip] : ranked) addresses.push_back(ip);
  return addresses;
}

}  // namespace bivy::net
