#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace bivy::launch {

/// The end of a process that a launcher started: a worker, or an engine's client that stood for some.
struct Exit {
  /// Such as "worker 1" or "srun".
  std::string name;
  /// If the process was itself a worker.
  std::optional<int> rank;
  /// Such as "exited with status 2" or "was killed by signal 9 (Killed)".
  std::string how;
  std::filesystem::path log;
  /// The end of the log, or the complaint in it.
  std::string last_words;
  /// Whether `last_words` is one of our own messages about the user's options or set-up.
  bool users_fault = false;
};

/// Keeps `bivy worker` processes running, and does nothing else. Destroying it ends them.
class Launcher {
 public:
  Launcher() = default;
  virtual ~Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  /// Lines that tell the user what to do, if anything. Print them to standard error and never to a log: on a terminal
  /// they may hold the secret.
  virtual std::string instructions() const { return {}; }
  /// A process that has exited, and was not reported before. It may have been started again. Never waits.
  virtual std::optional<Exit> poll() { return std::nullopt; }
  /// The worker that was started for this seat has been given up, though it may still exist.
  virtual void replace(int /*rank*/) {}
  /// How many workers are running or may yet start, if that is known.
  virtual std::optional<int> most_workers() const { return std::nullopt; }
  /// What the engine has to say about workers that have not come.
  virtual std::string explain() { return {}; }
  /// Gives dismissed workers a moment to leave, so that the engine records a job that ended well.
  virtual void await_exit() {}
};

}  // namespace bivy::launch
