#include "session/session.h"

#include <algorithm>
#include <list>

#include "base/limits.h"
#include "cpu/backend.h"
#include "exec/function.h"
#include "exec/profile.h"

namespace bivy {
namespace {

constexpr size_t kMostFunctions = 16;
constexpr int kMostThreads = 1024;

struct Compiled {
  std::vector<Port> fetches;
  std::unique_ptr<exec::Function> function;
};

int thread_count(int asked) {
  if (asked < 0 || asked > kMostThreads) {
    throw InputError("a session takes 1 to {} threads, or 0 for every core, but got {}.", kMostThreads, asked);
  }
  return asked > 0 ? asked : usable_cores();
}

}  // namespace

struct Session::State {
  State(Graph whole, const SessionOptions& options, TensorMap values)
      : graph(std::move(whole)),
        seed(options.seed),
        variables(std::move(values)),
        pool(thread_count(options.threads)) {}

  exec::Function& function_for(const std::vector<Value>& fetches) {
    std::vector<Port> ports;
    for (const Value& fetch : fetches) {
      if (fetch.graph() != graph) throw InputError("a value to fetch belongs to another graph than the session's.");
      ports.push_back(fetch.port());
    }
    if (const auto known = std::ranges::find(functions, ports, &Compiled::fetches); known != functions.end()) {
      functions.splice(functions.begin(), functions, known);
    } else {
      initialize(graph, seed, variables);
      const exec::Environment environment{*backend, variables};
      functions.push_front({ports, std::make_unique<exec::Function>(fetches, std::vector<Value>(), environment)});
      if (functions.size() > kMostFunctions) functions.pop_back();
    }
    return *functions.front().function;
  }

  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, exec::Profile* profile) {
    std::vector<Tensor> results;
    if (fetches.empty()) return results;
    for (const Tensor& result : function_for(fetches).run(feeds, 0, profile)) results.push_back(result.clone());
    return results;
  }

  Graph graph;
  uint64_t seed;
  TensorMap variables;
  ThreadPool pool;
  std::unique_ptr<Backend> backend = cpu::make_backend(pool);
  std::list<Compiled> functions;  // the most recently used first
};

Session::Session(Graph graph, const SessionOptions& options, TensorMap values)
    : state_(std::make_unique<State>(std::move(graph), options, std::move(values))) {}

Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

const Graph& Session::graph() const { return state_->graph; }

std::vector<Tensor> Session::run(const std::vector<Value>& fetches, const TensorMap& feeds) {
  return state_->run(fetches, feeds, nullptr);
}

std::vector<Tensor> Session::run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile& profile) {
  exec::Profile recording(state_->pool, 0);
  std::vector<Tensor> results = state_->run(fetches, feeds, &recording);
  recording.end_step();
  profile = {recording.table(), exec::trace_file({recording.events()})};
  return results;
}

Tensor Session::run(const Value& fetch, const TensorMap& feeds) { return run(std::vector{fetch}, feeds)[0]; }

const TensorMap& Session::variables() {
  initialize(state_->graph, state_->seed, state_->variables);
  return state_->variables;
}

}  // namespace bivy
