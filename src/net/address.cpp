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
namespace {

using asio::ip::tcp;

/// IPv4 first, so that both ends take "localhost" to mean the same.
std::vector<tcp::endpoint> resolve(asio::io_context& io, const HostPort& address, asio::error_code& error) {
  const auto found =
      tcp::resolver(io).resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service, error);
  std::vector<tcp::endpoint> endpoints(found.begin(), found.end());
  std::ranges::stable_partition(endpoints, [](const tcp::endpoint& one) { return one.address().is_v4(); });
  return endpoints;
}

}  // namespace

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

HostPort listenable(const HostPort& address) {
  asio::io_context io;
  try {
    asio::error_code error;
    const std::vector<tcp::endpoint> endpoints = resolve(io, address, error);
    if (error) throw asio::system_error(error);
    const tcp::acceptor trial(io, endpoints.front());
    return {endpoints.front().address().to_string(), address.port};
  } catch (const asio::system_error& error) {
    throw InputError("cannot listen on {}: {}. Pass --listen with an address of this host and a free port, or port 0.",
                     quote(address.text()), error.code().message());
  }
}

Route find_route(const HostPort& address, std::chrono::milliseconds timeout) {
  asio::io_context io;
  asio::error_code error;
  for (const tcp::endpoint& endpoint : resolve(io, address, error)) {
    asio::io_context attempt;
    tcp::socket socket(attempt);
    error = asio::error::timed_out;
    socket.async_connect(endpoint, [&](asio::error_code outcome) { error = outcome; });
    attempt.run_for(timeout);
    if (!error) return {{endpoint.address().to_string(), address.port}, socket.local_endpoint().address().to_string()};
  }
  throw PeerError("{}", error.message());
}

}  // namespace bivy::net
