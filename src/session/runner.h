#pragma once

#include <memory>
#include <vector>

#include "session/session.h"

namespace bivy::session {

/// What is behind a Session.
class Runner {
 public:
  Runner() = default;
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// There is a fetch, and all are of its graph. `profile` may be null.
  virtual std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile* profile) = 0;
  virtual const TensorMap& variables() = 0;
  /// Goes on with a graph that begins as the last one did. `values` are the first ones of its new variables.
  virtual void adopt(Graph graph, TensorMap values) = 0;
};

/// How many sets of fetches stay compiled.
inline constexpr size_t kMostSteps = 16;

std::vector<Port> ports_of(const std::vector<Value>& values);

std::unique_ptr<Runner> local_runner(const SessionOptions& options);
std::unique_ptr<Runner> remote_runner(const ClusterSpec& spec, const std::string& secret,
                                      const SessionOptions& options);

}  // namespace bivy::session
