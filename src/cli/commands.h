#pragma once

#include <string>
#include <vector>

#include "train/jobs/recommending.h"
#include "train/jobs/training.h"
#include "train/worker/worker.h"

// What each command does, once its arguments are parsed. Results go to standard output and all else to standard error.
namespace bivy::cli {

/// Gives the exit status.
int train_command(const train::Job& job);
/// How a job went, in a line or two.
std::string outcome_text(const train::Outcome& outcome, std::string_view out);
/// What to tell the user of a job that has been submitted under `id`.
std::string submitted_text(const train::Job& job, std::string_view id);
/// Gives the exit status.
int worker_command(const train::WorkerOptions& options);
/// The coordinator of a detached job. Gives the exit status.
int coordinate_command(const std::string& run, bool profile);
void status_command(const std::string& run, bool as_json);
void stop_command(const std::string& run);
void rollback_command(const std::string& run);
/// `job` says which workers to start, and may have a run folder for them to reach. Gives the exit status.
int check_command(const train::Texts& data, const train::Job& job, bool as_json);
/// `job` holds the device.
void bundle_command(const std::string& out, const train::Job& job);
/// `job` holds the batch.
void export_command(const std::string& name, const std::string& format, const std::string& out, const train::Job& job);

struct VectorsQuestion {
  /// nearest, similarity or analogy.
  std::string kind;
  /// Or the one file of a test.
  std::vector<std::string> words;
  int64_t top = 10;
};

Json ask_vectors(const std::string& run, const VectorsQuestion& question);
void vectors_command(const std::string& run, const VectorsQuestion& question, bool as_json);

struct ServerFlags {
  std::string job;
  std::optional<int64_t> task;
  std::string cluster;
  std::string listen;
};

/// `job` holds the threads, and as `wait` how long to outlive the last client.
void server_command(const ServerFlags& flags, const train::Job& job);
/// Serves the Python package, over the socket that is standard input.
void engine_command();

// In these, `job` holds the options that say what to read and how: data, column_names, csv.* and threads.
// But for `inspect`, it may also say which workers do it.

void predict_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out);
void transform_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                       const std::string& out);
void evaluate_command(const std::string& run, const train::Job& job, const std::string& by, bool as_json);
/// `out` may be empty.
void explain_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out, bool as_json);
/// The job's data, if it has any, are the users.
void recommend_command(const std::string& run, const train::Job& job, const train::Recommending& wanted);
void drift_command(const std::string& run, const train::Job& job, bool as_json);
/// The job need have no data. Gives the exit status.
int compare_command(const std::vector<std::string>& runs, const train::Job& job, bool publishes, bool as_json);
/// `job` may also have a label, a weight and settings for columns.
void inspect_command(train::Job job, bool as_json);

}  // namespace bivy::cli
