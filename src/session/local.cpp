// Runs a graph in this process, whatever tasks its devices name.
#include <algorithm>
#include <list>

#include "base/limits.h"
#include "cpu/backend.h"
#include "exec/function.h"
#include "exec/profile.h"
#include "session/placer.h"
#include "session/runner.h"
#include "session/segments.h"
#include "xla/backend.h"

namespace bivy::session {
namespace {

constexpr int kMostThreads = 1024;

int thread_count(int asked) {
  if (asked < 0 || asked > kMostThreads) {
    throw InputError("a session takes 1 to {} threads, or 0 for every core, but got {}.", kMostThreads, asked);
  }
  return asked > 0 ? asked : usable_cores();
}

class LocalRunner final : public Runner {
 public:
  explicit LocalRunner(const SessionOptions& options) : seed_(options.seed), pool_(thread_count(options.threads)) {}

  void adopt(Graph graph, TensorMap values) override {
    graph_ = std::move(graph);
    variables_.merge(values);
  }

  std::vector<Tensor> run(const std::vector<Value>& fetches, const TensorMap& feeds, RunProfile* profile) override {
    std::optional<exec::Profile> recording;
    if (profile != nullptr) recording.emplace(pool_, 0);
    std::vector<Tensor> results = function_for(fetches).run(feeds, 0, recording ? &*recording : nullptr);
    for (Tensor& result : results) result = result.clone();
    if (profile == nullptr) return results;
    recording->end_step();
    *profile = {recording->table(), exec::trace_file({recording->events()})};
    return results;
  }

  const TensorMap& variables() override {
    initialize(graph_, seed_, variables_);
    backend_->settle();
    return variables_;
  }

 private:
  struct Compiled {
    std::vector<Port> fetches;
    std::unique_ptr<exec::Function> function;
  };

  std::vector<Value> placed(const std::vector<Value>& fetches) {
    std::vector<std::string> units = units_of(graph_);
    if (std::ranges::all_of(units, &std::string::empty)) return fetches;
    for (const auto& [name, unit] : units_of_variables(graph_, units))
      backend_->keep({{name, variables_.at(name)}}, unit);
    for (std::string& unit : units) unit.insert(0, "/");
    return with_devices(fetches, units);
  }

  exec::Function& function_for(const std::vector<Value>& fetches) {
    const std::vector<Port> ports = ports_of(fetches);
    if (const auto known = std::ranges::find(functions_, ports, &Compiled::fetches); known != functions_.end()) {
      functions_.splice(functions_.begin(), functions_, known);
    } else {
      initialize(graph_, seed_, variables_);
      const exec::Environment environment{*backend_, variables_};
      functions_.push_front(
          {ports, std::make_unique<exec::Function>(placed(fetches), std::vector<Value>(), environment)});
      if (functions_.size() > kMostSteps) functions_.pop_back();
    }
    return *functions_.front().function;
  }

  Graph graph_;
  uint64_t seed_;
  TensorMap variables_;
  ThreadPool pool_;
  std::unique_ptr<Backend> backend_ = xla::make_backend(cpu::make_backend(pool_));
  std::list<Compiled> functions_;  // the most recently used first
};

}  // namespace

std::unique_ptr<Runner> local_runner(const SessionOptions& options) { return std::make_unique<LocalRunner>(options); }

}  // namespace bivy::session
