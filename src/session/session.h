#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "session/cluster.h"

namespace bivy {

namespace session {
class Runner;
}

struct SessionOptions {
  /// 0 for all the cores that the process may use. A cluster's tasks have their own.
  int threads = 0;
  /// Decides the variables' first values, and so the random ops' results.
  uint64_t seed = 0;
  /// On a cluster, where the ops go that are left to the placer, such as "/job:worker/task:1".
  std::string device{};  // NOLINT(readability-redundant-member-init): so that callers may leave it out
};

/// Where the time of one run went.
struct RunProfile {
  /// Time, GFLOP/s and GB/s for each op, as text.
  std::string table;
  /// The JSON that Perfetto and chrome://tracing open.
  std::string trace;
};

/// Runs a graph, here or on a cluster, where its variables keep their values. The graph may grow between runs.
/// For one thread at a time.
class Session {
 public:
  /// The variables that are not in `values` start from their initializers.
  explicit Session(Graph graph, const SessionOptions& options = {}, TensorMap values = {});
  /// A variable that the cluster has already, by name, is shared as it is.
  Session(Graph graph, const Cluster& cluster, const SessionOptions& options = {}, TensorMap values = {});
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  const Graph& graph() const { return graph_; }
  /// Goes on with a graph that begins as this one does. `values` are the first ones of its new variables.
  void adopt(Graph graph, TensorMap values);

  /// Computes `fetches` in one step, and makes the assignments that they need. The results are the caller's own.
  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds = {});
  Tensor run(const Value& fetch, const TensorMap& feeds = {});
  /// The first run for some fetches and shapes also compiles them, so profile a later one.
  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile& profile);

  /// The values themselves, which later runs change in place. From a cluster, copies.
  const TensorMap& variables();

 private:
  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile* profile);

  Graph graph_;
  std::unique_ptr<session::Runner> runner_;
};

}  // namespace bivy
