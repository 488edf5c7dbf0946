#pragma once

#include <filesystem>
#include <string>

#include "train/options/job.h"
#include "train/run/observer.h"

// A job whose coordinator runs in the cluster.
namespace bivy::train {

/// Checks what it can of the job, saves it in its run folder, and hands it to its engine. Gives the engine's name for
/// it.
std::string submit_job(Job job, const std::filesystem::path& program, const Observer& observer);

/// Runs a submitted job, from its last checkpoint if it has one. What would go wrong again is thrown as an InputError.
/// After any other error the engine should call this again.
void coordinate(const std::string& run, bool profile, const Observer& observer);

}  // namespace bivy::train
