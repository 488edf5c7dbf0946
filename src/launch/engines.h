#pragma once

#include <memory>

#include "launch/launcher.h"

// One function, and one file, for each value of --on.
namespace bivy::launch {

std::unique_ptr<Launcher> launch_local(const LaunchRequest& request);
std::unique_ptr<Launcher> launch_manual(const LaunchRequest& request);

}  // namespace bivy::launch
