#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace bivy::session {

struct ServerOptions {
  /// As for cluster::Coordinator.
  std::string listen;
  std::string advertise;
  std::string secret;
  int threads = 1;
  /// If it is given, clients must take this server for the task of that name.
  std::string name;
};

/// One task of a cluster. It holds variables by name, and runs its clients' segments on them, one at a time.
class Server {
 public:
  /// Starts listening.
  explicit Server(const ServerOptions& options);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  const std::string& address() const;

  /// Serves until `wants_stop`, or until it has had a client and has then been without one for `linger`.
  void run(const std::function<bool()>& wants_stop, std::optional<std::chrono::duration<double>> linger = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// A launched `bivy worker` becomes a server when it gets a message of this kind, with the number of processes that
/// share its host. It answers in kind, with its address.
inline constexpr const char* kServe = "serve";

}  // namespace bivy::session
