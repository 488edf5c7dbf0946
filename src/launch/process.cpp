#include "launch/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "net/descriptor.h"

namespace bivy::launch {
namespace {

/// What a shell gives for a program that it cannot run.
constexpr int kCannotRun = 127;

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) all.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

/// Runs between fork and exec in a copy of a threaded process, so it may only make system calls.
[[noreturn]] void become(char* const* arguments, char* const* environment, int input, int output, pid_t parent) {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(SIG_SETMASK, &interrupt, nullptr);
  // The parent may have died before the request was made.
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && dup2(input, STDIN_FILENO) >= 0 &&
      dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0) {
    execve(arguments[0], arguments, environment);
  }
  _exit(kCannotRun);
}

}  // namespace

Process::Process(std::vector<std::string> arguments, const std::map<std::string, std::string>& variables,
                 const std::filesystem::path& log) {
  const auto cannot_start = [&] {
    const std::string why = std::generic_category().message(errno);
    return Error("could not start {}: {}.", quote(arguments[0]), why);
  };
  if (access(arguments[0].c_str(), X_OK) != 0) throw cannot_start();
  std::vector<std::string> environment = environment_with(variables);
  const std::vector<char*> argument_pointers = pointers_to(arguments);
  const std::vector<char*> environment_pointers = pointers_to(environment);
  const std::string opening_log = "open " + log.string();
  const net::Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  const net::Descriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), opening_log);

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw cannot_start();
  if (pid_ == 0) become(argument_pointers.data(), environment_pointers.data(), input.get(), output.get(), parent);
}

Process::~Process() {
  if (status()) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<int> Process::status() {
  // If SIGCHLD is ignored, waitpid fails for a child that has ended, and its status is lost.
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_;
}

std::string describe_exit(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace bivy::launch
