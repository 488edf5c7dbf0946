#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace bivy {

struct SessionOptions {
  /// 0 for all the cores that the process may use.
  int threads = 0;
  /// Decides the variables' first values, and so the random ops' results.
  uint64_t seed = 0;
};

/// Where the time of one run went.
struct RunProfile {
  /// Time, GFLOP/s and GB/s for each op, as text.
  std::string table;
  /// The JSON that Perfetto and chrome://tracing open.
  std::string trace;
};

/// Runs a graph on this machine, and holds its variables' values. The graph may grow between runs.
/// For one thread at a time.
class Session {
 public:
  /// The variables that are not in `values` start from their initializers.
  explicit Session(Graph graph, const SessionOptions& options = {}, TensorMap values = {});
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  const Graph& graph() const;

  /// Computes `fetches` in one step, and makes the assignments that they need. The results are the caller's own.
  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds = {});
  Tensor run(const Value& fetch, const TensorMap& feeds = {});
  /// The first run for some fetches and shapes also compiles them, so profile a later one.
  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile& profile);

  /// The values themselves, which later runs change in place.
  const TensorMap& variables();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bivy
