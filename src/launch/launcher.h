#pragma once

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace bivy::launch {

/// What an engine asks of the coordinator, which must be listening before any worker is launched.
struct LaunchDefaults {
  /// HOST:PORT to listen on, unless the user gives --listen.
  std::string_view listen;
  /// How long to wait for all workers to join.
  std::chrono::seconds join_timeout{};
};

struct LaunchRequest {
  int workers = 1;
  /// The coordinator's HOST:PORT.
  std::string join_address;
  std::string secret;
  /// The `bivy` program.
  std::filesystem::path executable;
  /// The folder for worker-N.log. It is made if need be.
  std::filesystem::path logs;
  /// Whether standard error is a terminal, the only place where the secret may be shown.
  bool on_terminal = isatty(STDERR_FILENO) != 0;
};

struct WorkerExit {
  int rank = 0;
  /// Whether its exit status was 0.
  bool clean = false;
  /// Such as "exited with status 2" or "was killed by signal 9 (Killed)".
  std::string how;
  std::filesystem::path log;
};

/// Gets `bivy worker` processes running, and does nothing else. Destroying it ends the workers that it started, after a
/// moment in which they may leave by themselves: destroy the coordinator first.
class Launcher {
 public:
  Launcher() = default;
  virtual ~Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  /// Lines that tell the user what to do, if anything. Print them to standard error and never to a log: on a terminal
  /// they may hold the secret.
  virtual std::string instructions() const { return {}; }
  /// A worker that has exited and was not reported before. Never waits.
  virtual std::optional<WorkerExit> poll() { return std::nullopt; }
};

/// `on` is the value of --on. An unknown one is an InputError.
LaunchDefaults launch_defaults(std::string_view on);

/// Starts the workers. Local workers die with the calling thread, so it must outlive the launcher.
std::unique_ptr<Launcher> make_launcher(std::string_view on, const LaunchRequest& request);

}  // namespace bivy::launch
