// Dask and Ray, whose only clients are Python libraries. tasks.py drives them.
#include "base/environment.h"
#include "base/error.h"
#include "launch/clients.h"
#include "launch/engines.h"
#include "launch/node_script.h"

namespace bivy::launch {
namespace {

/// The Python package names its own interpreter. Otherwise it is the one beside the engine's command.
std::string python_for(const std::string& engine) {
  if (std::string given = environment("BIVY_PYTHON"); !given.empty()) return given;
  if (const std::optional<std::string> command = find_program(engine)) {
    const std::filesystem::path beside = std::filesystem::canonical(*command).parent_path() / "python3";
    if (exists(beside)) return beside;
  }
  return need_program("python3");
}

class PythonCluster final : public Engine {
 public:
  explicit PythonCluster(const Needs& wanted)
      : Engine(wanted), name_(wanted.on.substr(0, wanted.on.find(':'))), python_(python_for(name_)) {
    if (wanted.target() != "auto")
      check_reachable(name_ == "dask" ? "Dask's scheduler" : "Ray's head", wanted.target());
  }

  std::unique_ptr<Launcher> launch(const LaunchRequest& request) override {
    const Command tasks{.arguments = {python_, launch_file(needs().program, "tasks.py"), name_, needs().target(),
                                      std::to_string(needs().workers), std::to_string(needs().cores.value_or(1)),
                                      std::to_string(needs().memory.value_or(0)), needs().wants_gpu() ? "1" : "0"},
                        .variables = {{"BIVY_TOKEN", request.secret}},
                        .input = (name_ == "ray" ? granted_cores() : "") + worker_script(needs(), request)};
    auto clients = std::make_unique<Clients>(request.logs, std::chrono::seconds(3));
    clients->start(tasks, needs().workers, {.name = "the client of " + name_}, "launcher");
    return clients;
  }

 private:
  std::string name_;
  std::string python_;
};

}  // namespace

std::unique_ptr<Engine> open_python_cluster(const Needs& needs) { return std::make_unique<PythonCluster>(needs); }

}  // namespace bivy::launch
