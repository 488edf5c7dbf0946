#include "net/address.h"

#include <asio/io_context.hpp>
#include <asio/ip/host_name.hpp>
#include <asio/ip/tcp.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace bivy::net {

using asio::ip::tcp;

HostPort HostPort::parse(std::string_view text, std::string_view option) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);

  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (host.empty() || host.find_first_of(bracketed ? " /[]" : " /[]:") != std::string_view::npos ||
      error != std::errc() || end != digits.end()) {
    throw InputError("{} is {}, which is not HOST:PORT. Write it like node1:7070, 10.0.0.5:7070 or [::1]:7070.", option,
                     quote(text));
  }
  return {std::string(host), port};
}

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::string host_name() { return asio::ip::host_name(); }

std::vector<std::string> resolve(const std::string& host) {
  asio::io_context io;
  asio::error_code error;
  std::vector<std::string> addresses;
  for (const auto& found : tcp::resolver(io).resolve(host, "0", tcp::resolver::numeric_service, error)) {
    addresses.push_back(found.endpoint().address().to_string());
  }
  // A node may have no /etc/hosts.
  if (addresses.empty() && host == "localhost") return {"127.0.0.1"};
  if (addresses.empty()) throw PeerError("{}", error.message());
  std::ranges::stable_partition(addresses, [](const std::string& ip) { return ip.find(':') == std::string::npos; });
  return addresses;
}

bool is_loopback(std::string_view ip) { return ip.starts_with("127.") || ip == "::1"; }

Route find_route(const HostPort& address, std::chrono::milliseconds timeout) {
  asio::error_code error;
  for (const std::string& ip : resolve(address.host)) {
    const tcp::endpoint endpoint(asio::ip::make_address(ip), address.port);
    asio::io_context attempt;
    tcp::socket socket(attempt);
    error = asio::error::timed_out;
    socket.async_connect(endpoint, [&](asio::error_code outcome) { error = outcome; });
    attempt.run_for(timeout);
    if (!error) return {{ip, address.port}, socket.local_endpoint().address().to_string()};
  }
  throw PeerError("{}", error.message());
}

}  // namespace bivy::net
