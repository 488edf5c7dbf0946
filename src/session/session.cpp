#include "session/session.h"

#include "session/runner.h"

namespace bivy {

std::vector<Port> session::ports_of(const std::vector<Value>& values) {
  std::vector<Port> ports;
  ports.reserve(values.size());
  for (const Value& value : values) ports.push_back(value.port());
  return ports;
}

Session::Session(Graph graph, const SessionOptions& options, TensorMap values)
    : runner_(session::local_runner(options)) {
  adopt(std::move(graph), std::move(values));
}

Session::Session(Graph graph, const Cluster& cluster, const SessionOptions& options, TensorMap values)
    : runner_(session::remote_runner(cluster.spec(), cluster.secret(), options)) {
  adopt(std::move(graph), std::move(values));
}

Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

void Session::adopt(Graph graph, TensorMap values) {
  graph_ = graph;
  runner_->adopt(std::move(graph), std::move(values));
}

std::vector<Tensor> Session::run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile* profile) {
  for (const Value& fetch : fetches) {
    if (fetch.graph() != graph_) throw InputError("a value to fetch belongs to another graph than the session's.");
  }
  return fetches.empty() ? std::vector<Tensor>() : runner_->run(fetches, feeds, profile);
}

std::vector<Tensor> Session::run(const std::vector<Value>& fetches, const TensorMap& feeds) {
  return run(fetches, feeds, nullptr);
}

std::vector<Tensor> Session::run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile& profile) {
  return run(fetches, feeds, &profile);
}

Tensor Session::run(const Value& fetch, const TensorMap& feeds) { return run(std::vector{fetch}, feeds)[0]; }

const TensorMap& Session::variables() { return runner_->variables(); }

}  // namespace bivy
