#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <map>
#include <sstream>

#include "launch/launcher.h"
#include "support/child.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace bivy::launch {
namespace {

namespace fs = std::filesystem;
using testing::eventually;
using testing::throws;

constexpr const char* kSecret = "0pen5esame";
constexpr const char* kSleeper = "echo $$; exec /bin/sleep 600";

std::string contents(const fs::path& file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

bool running(pid_t pid) {
  const std::string stat = contents("/proc/" + std::to_string(pid) + "/stat");
  return !stat.empty() && stat.find(") Z ") == std::string::npos;
}

LaunchRequest request_in(const fs::path& folder, int workers) {
  return {workers, "127.0.0.1:7070", kSecret, folder / "it's bivy", folder / "logs", false};
}

class Launching : public ::testing::Test {
 protected:
  Launching() { unsetenv("BIVY_TOKEN"); }
  ~Launching() override { unsetenv("BIVY_TOKEN"); }

  /// A request whose program is this shell script.
  LaunchRequest running_script(const std::string& script, int workers = 1) const {
    fs::permissions(folder.write("it's bivy", "#!/bin/sh\n" + script + "\n"), fs::perms::owner_all);
    return request_in(folder.root(), workers);
  }

  pid_t sleeper_pid() const {
    const std::string log = folder.path("logs/worker-0.log");
    BIVY_CHECK(eventually([&] { return contents(log).ends_with('\n'); }));
    return std::stoi(contents(log));
  }

  static WorkerExit await_exit(Launcher& launcher) {
    std::optional<WorkerExit> ended;
    BIVY_CHECK(eventually([&] { return (ended = launcher.poll()).has_value(); }));
    return *ended;
  }

  /// Runs the indented line of the instructions in a shell, and returns its output.
  std::string follow(const std::string& instructions) const {
    const size_t start = instructions.find("\n  ");
    const std::string command = instructions.substr(start, instructions.find('\n', start + 1) - start);
    // NOLINTNEXTLINE(bugprone-command-processor): the command is meant for a shell.
    EXPECT_EQ(std::system((command + " > " + folder.path("output")).c_str()), 0);
    return contents(folder.path("output"));
  }

  testing::Scratch folder;
};

TEST_F(Launching, LocalWorkersGetTheirRankTheSecretAndALog) {
  setenv("BIVY_TOKEN", "stale", 1);
  folder.write("logs/worker-1.log", "earlier\n");
  const auto launcher =
      make_launcher("local", running_script(R"(echo "$*"; echo $BIVY_TOKEN >&2; exit $BIVY_RANK)", /*workers=*/2));
  std::map<int, WorkerExit> exits;
  while (exits.size() < 2) {
    const WorkerExit ended = await_exit(*launcher);
    exits[ended.rank] = ended;
  }
  EXPECT_FALSE(launcher->poll());
  EXPECT_TRUE(exits[0].clean);
  EXPECT_FALSE(exits[1].clean);
  EXPECT_EQ(exits[1].how, "exited with status 1");
  EXPECT_EQ(contents(exits[1].log), "earlier\nworker --join 127.0.0.1:7070\n0pen5esame\n");
}

TEST_F(Launching, LocalWorkersOutliveAnInterruptAndReportOtherSignals) {
  const auto launcher = make_launcher("local", running_script(kSleeper));
  const pid_t pid = sleeper_pid();
  ASSERT_TRUE(eventually([&] { return contents("/proc/" + std::to_string(pid) + "/comm") == "sleep\n"; }));
  EXPECT_EQ(getpgid(pid), getpgrp());
  kill(pid, SIGINT);
  kill(pid, SIGTERM);
  EXPECT_EQ(await_exit(*launcher).how, "was killed by signal 15 (Terminated)");
}

TEST_F(Launching, LocalWorkersEndWithTheLauncher) {
  auto launcher = make_launcher("local", running_script(kSleeper));
  const pid_t pid = sleeper_pid();
  launcher.reset();
  EXPECT_FALSE(fs::exists("/proc/" + std::to_string(pid)));
}

TEST(Parent, DISABLED_Process) {
  if (!testing::child_argument()) GTEST_SKIP();
  const auto launcher = make_launcher("local", request_in(testing::child_argument(), 1));
  EXPECT_TRUE(eventually([&] { return launcher->poll().has_value(); }));
}

TEST_F(Launching, LocalWorkersEndWithAKilledParent) {
  running_script(kSleeper);
  const testing::Child parent("Parent.DISABLED_Process", folder.root());
  const pid_t pid = sleeper_pid();
  EXPECT_TRUE(running(pid));
  parent.halt(SIGKILL);
  EXPECT_TRUE(eventually([&] { return !running(pid); }));
}

TEST_F(Launching, AMissingProgramIsNamed) {
  EXPECT_TRUE(throws<Error>([&] { make_launcher("local", request_in(folder.root(), 1)); }, {"bivy", "No such file"}));
}

TEST_F(Launching, ManualKeepsTheSecretOutOfALog) {
  auto launcher = make_launcher("manual", running_script(R"(echo $BIVY_TOKEN "$*")", /*workers=*/3));
  const std::string text = launcher->instructions();
  EXPECT_NE(text.find("3 workers"), std::string::npos);
  EXPECT_EQ(text.find(kSecret), std::string::npos);
  EXPECT_EQ(follow(text), "0pen5esame worker --join 127.0.0.1:7070\n");

  const size_t start = text.find("$(cat ") + 6;
  const fs::path file = text.substr(start, text.find(')', start) - start);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  launcher.reset();
  EXPECT_FALSE(fs::exists(file));
}

TEST_F(Launching, ManualShowsATerminalOnlyASecretThatItMade) {
  LaunchRequest request = running_script("echo $BIVY_TOKEN");
  request.on_terminal = true;
  EXPECT_EQ(follow(make_launcher("manual", request)->instructions()), "0pen5esame\n");

  setenv("BIVY_TOKEN", kSecret, 1);
  const std::string text = make_launcher("manual", request)->instructions();
  EXPECT_EQ(text.find(kSecret), std::string::npos);
  EXPECT_NE(text.find("Set BIVY_TOKEN"), std::string::npos);
}

TEST(Engines, OnlyManualListensBeyondLoopback) {
  EXPECT_EQ(launch_defaults("local").listen, "127.0.0.1:0");
  EXPECT_EQ(launch_defaults("manual").listen, "0.0.0.0:0");
  EXPECT_TRUE(throws<InputError>([] { launch_defaults("yarn"); }, {"--on", "yarn", "local", "manual"}));
}

}  // namespace
}  // namespace bivy::launch
