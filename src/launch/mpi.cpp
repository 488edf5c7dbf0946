#include <algorithm>

#include "base/text.h"
#include "launch/clients.h"
#include "launch/engines.h"
#include "launch/node_script.h"

namespace bivy::launch {
namespace {

/// mpirun only starts the processes. They make no MPI call.
class Mpi final : public Engine {
 public:
  using Engine::Engine;

  std::unique_ptr<Launcher> launch(const LaunchRequest& request) override {
    Command mpirun{.arguments = {mpirun_}, .variables = {{"BIVY_TOKEN", request.secret}}};
    int workers = needs().workers;
    // MPICH forwards the environment, binds nothing, and has no limit of slots.
    const bool open_mpi = !last_match(answer_to({{mpirun_, "--version"}}), "(Open MPI|OpenRTE)").empty();
    if (open_mpi) mpirun.add({"--bind-to", "none", "-x", "BIVY_TOKEN"});
    mpirun.add(needs().arguments);
    if (open_mpi && needs().min_workers < workers) workers = std::clamp(slots(mpirun), needs().min_workers, workers);
    // One process that fails ends them all, which is right only for a fault of the set-up.
    const std::string script = restarted(worker_script(needs(), request), kKilled, "$((status == 2 ? 2 : 0))");
    mpirun.add({"-n", std::to_string(workers), "sh", "-c", script});
    auto clients = std::make_unique<Clients>(request.logs, std::chrono::seconds(3));
    clients->start(mpirun, workers);
    return clients;
  }

 private:
  /// Given no count, Open MPI starts a process in each slot.
  static int slots(Command mpirun) {
    return static_cast<int>(std::ranges::count(split(answer_to(mpirun.add({"echo", "slot"})), '\n'), "slot"));
  }

  std::string mpirun_ = need_program("mpirun");
};

}  // namespace

std::unique_ptr<Engine> open_mpi(const Needs& needs) { return std::make_unique<Mpi>(needs); }

}  // namespace bivy::launch
