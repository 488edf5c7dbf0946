#pragma once

#include <string>

#include "base/json.h"
#include "launch/engine.h"

namespace bivy::launch {

/// An Indexed Job whose pods each run `script`. A detached one has a pod more, for the coordinator.
Json job_manifest(const Needs& needs, const std::string& name, const std::string& script, bool detached);

/// The Secret from which those pods take BIVY_TOKEN. Given the Job's uid, it is removed with the Job.
Json secret_manifest(const Needs& needs, const std::string& name, const std::string& secret,
                     const std::string& job_uid);

}  // namespace bivy::launch
