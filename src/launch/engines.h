#pragma once

#include <memory>
#include <string_view>

#include "launch/engine.h"

// One function, and one file, for each value of --on.
namespace bivy::launch {

std::unique_ptr<Engine> open_local(const Needs& needs);
std::unique_ptr<Engine> open_manual(const Needs& needs);
std::unique_ptr<Engine> open_ssh(const Needs& needs);
std::unique_ptr<Engine> open_mpi(const Needs& needs);
/// Dask and Ray.
std::unique_ptr<Engine> open_python_cluster(const Needs& needs);
std::unique_ptr<Scheduler> open_slurm(const Needs& needs);
std::unique_ptr<Scheduler> open_spark(const Needs& needs);
std::unique_ptr<Scheduler> open_yarn(const Needs& needs);
std::unique_ptr<Scheduler> open_kubernetes(const Needs& needs);

/// Throws InputError unless something answers at one of `addresses`: HOST:PORT,... after any SCHEME://.
void check_reachable(std::string_view what, std::string_view addresses);

}  // namespace bivy::launch
