#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace bivy {

namespace launch {
class Engine;
}

/// For each job, the HOST:PORT of each of its tasks.
using ClusterSpec = std::map<std::string, std::vector<std::string>>;

struct ClusterOptions {
  /// What starts the tasks, as for `bivy train --on`.
  std::string on = "local";
  /// Of running servers. By default BIVY_TOKEN, or else the one that this user's servers make for themselves.
  std::string secret{};  // NOLINT(readability-redundant-member-init): so that callers may leave it out
  /// How long to wait for the tasks. By default 20 s for running servers, and the engine's usual wait for new ones.
  std::chrono::duration<double> wait{};
};

/// Processes that run the parts of graphs, and hold their variables.
class Cluster {
 public:
  /// Starts this many tasks for each job. They end with it, or with the calling thread.
  explicit Cluster(const std::map<std::string, int>& counts, const ClusterOptions& options = {});
  /// Without this, `{{"ps", 1}}` could as well be a ClusterSpec.
  explicit Cluster(std::initializer_list<std::pair<const std::string, int>> counts, const ClusterOptions& options = {})
      : Cluster(std::map<std::string, int>(counts), options) {}
  Cluster(const std::map<std::string, int>& counts, launch::Engine& engine, std::chrono::duration<double> wait);
  /// Attaches to `bivy server` processes, and keeps them from ending.
  explicit Cluster(ClusterSpec spec, const ClusterOptions& options = {});
  ~Cluster();
  Cluster(Cluster&&) noexcept;
  Cluster& operator=(Cluster&&) noexcept;

  /// With these two, another process attaches to the same tasks.
  const ClusterSpec& spec() const;
  const std::string& secret() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bivy
