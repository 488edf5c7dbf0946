#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy::launch {

/// A child process that dies with this object, and with the thread that made it.
///
/// It stays in our process group, so that Ctrl-Z suspends the whole job, but has SIGINT blocked, so that Ctrl-C is
/// ours alone to act on.
class Process {
 public:
  /// Runs `arguments` with our environment plus `variables`, no input, and its output appended to `log`.
  Process(std::vector<std::string> arguments, const std::map<std::string, std::string>& variables,
          const std::filesystem::path& log);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// The status as waitpid gives it, once the process has ended.
  std::optional<int> status();

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

/// A status from waitpid, in words.
std::string describe_exit(int status);

}  // namespace bivy::launch
