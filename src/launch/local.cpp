#include <fmt/format.h>

#include <map>
#include <thread>

#include "launch/engines.h"
#include "launch/process.h"

namespace bivy::launch {
namespace {

using namespace std::chrono_literals;

class LocalLauncher final : public Launcher {
 public:
  explicit LocalLauncher(const LaunchRequest& request) : logs_(request.logs) {
    std::filesystem::create_directories(logs_);
    const std::vector<std::string> command = {request.executable, "worker", "--join", request.join_address};
    for (int rank = 0; rank < request.workers; ++rank) {
      // Any user can read a command line, so the secret goes in the environment.
      const std::map<std::string, std::string> variables = {{"BIVY_TOKEN", request.secret},
                                                            {"BIVY_RANK", std::to_string(rank)}};
      running_.try_emplace(rank, command, variables, log_of(rank));
    }
  }

  ~LocalLauncher() override {
    const auto deadline = std::chrono::steady_clock::now() + 1s;
    for (auto& [rank, process] : running_) {
      while (!process.status() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(2ms);
    }
  }

  std::optional<WorkerExit> poll() override {
    for (auto& [rank, process] : running_) {
      if (const std::optional<int> status = process.status()) {
        WorkerExit ended{.rank = rank, .clean = *status == 0, .how = describe_exit(*status), .log = log_of(rank)};
        running_.erase(ended.rank);
        return ended;
      }
    }
    return std::nullopt;
  }

 private:
  std::filesystem::path log_of(int rank) const { return logs_ / fmt::format("worker-{}.log", rank); }

  std::filesystem::path logs_;
  std::map<int, Process> running_;
};

}  // namespace

std::unique_ptr<Launcher> launch_local(const LaunchRequest& request) {
  return std::make_unique<LocalLauncher>(request);
}

}  // namespace bivy::launch
