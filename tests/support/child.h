#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"

namespace bivy::testing {

/// What a Child was given to work with, or null in the test's own process.
inline const char* child_argument() { return std::getenv("BIVY_TEST_CHILD"); }

/// A real process to kill or freeze: this test program again, running one disabled test. It dies with this object.
class Child {
 public:
  Child(const std::string& test, const std::string& argument) {
    std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::vector<std::string> words = {"--gtest_filter=" + test, "--gtest_also_run_disabled_tests", "--gtest_brief=1"};
    const std::vector<char*> arguments = {program.data(), words[0].data(), words[1].data(), words[2].data(), nullptr};
    std::string variable = "BIVY_TEST_CHILD=" + argument;
    const std::vector<char*> environment = {variable.data(), nullptr};
    BIVY_CHECK(posix_spawn(&pid_, program.c_str(), nullptr, nullptr, arguments.data(), environment.data()) == 0);
  }
  ~Child() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }
  /// Sends SIGKILL or SIGSTOP, and returns once it has taken effect.
  void halt(int signal) const {
    kill(pid_, signal);
    siginfo_t ignored{};
    waitid(P_PID, pid_, &ignored, WEXITED | WSTOPPED | WNOWAIT);
  }
  void resume() const { kill(pid_, SIGCONT); }

 private:
  pid_t pid_ = 0;
};

/// Waits for `condition`, and says whether it came true within a minute.
template <typename Condition>
bool eventually(const Condition& condition) {
  for (int tries = 0; tries < 12000; ++tries) {
    if (condition()) return true;
    usleep(5000);
  }
  return false;
}

}  // namespace bivy::testing
