#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "data/storage/held_folder.h"
#include "data/storage/leftovers.h"
#include "data/storage/spare_disk.h"
#include "data/storage/storage.h"
#include "train/options/job.h"
#include "train/run/beacon.h"
#include "train/run/local_file.h"
#include "train/run/run_logs.h"
#include "train/run/run_paths.h"
#include "train/run/trial_summary.h"

namespace bivy::train {

struct RunMember {
  std::string role = "worker";
  int rank = 0;
  std::string host;
  int64_t pid = 0;
};

struct RunSummary {
  enum class Status : uint8_t { Done, Failed, Stopped };

  Status status = Status::Done;
  int64_t steps = 0;
  int64_t rows = 0;
  double seconds = 0;
  /// Why the run failed.
  std::string error;
  /// Of a job with servers: see Progress.
  int64_t dropped = 0;
  int64_t server_bytes = 0;
  std::vector<TrialSummary> trials;
};

std::string_view name_of(RunSummary::Status status);

/// One job's exclusive hold on its run folder.
///
/// Until `begin`, the job may write only logs/, cache/ and members.json, and an earlier run there stays as it was.
class RunFolder {
 public:
  /// Claims the job's `out`. It is an InputError when another job is using the folder, when it holds a run and the job
  /// has neither `resume` nor `overwrite`, or when someone else's file stands where Bivy would write.
  explicit RunFolder(const Job& job);
  /// Removes members.json and cache/. A folder in which no job ever began is left as it was found, except for logs
  /// worth reading.
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// Absolute.
  const RunPaths& paths() const { return paths_; }
  const RunLogs& logs() const { return *logs_; }
  Beacon& beacon() { return *beacon_; }

  /// Call once the data and the checkpoint to resume from have been accepted. Unless the job resumes, this removes the
  /// earlier run, but for its model. Then it writes job.toml.
  void begin(const Job& job);

  /// Throws if the folder is known to have been removed, or taken by another job. It is quick.
  void check_held() const;
  /// The same, after a look at the storage. Call it before writing what lasts.
  void confirm_held();

  void write_members(std::span<const RunMember> members);
  /// Does nothing before `begin`: the summary there is the earlier run's.
  void write_summary(const RunSummary& summary, const Json& valid);

 private:
  void remove_earlier_run() const;
  void remove_earlier_logs() const;
  void withdraw() const;

  RunPaths paths_;
  bool made_folder_ = false;
  bool begun_ = false;
  std::string members_written_;
  std::optional<data::HeldFolder> held_;
  /// Only of a local folder.
  std::unique_ptr<LocalFile> marker_;
  std::vector<data::FileInfo> earlier_logs_;
  std::list<data::Leftover> leftovers_;
  std::optional<data::SpareFolder> spare_;
  std::optional<RunLogs> logs_;
  std::optional<Beacon> beacon_;
  /// Apart from the beacon's thread, which many logs would silence.
  std::jthread log_publisher_;
};

/// Keeps other commands from changing a run folder, and refuses if one is at it. Gives the lock, if the folder is
/// local.
std::unique_ptr<LocalFile> lock_run(const RunPaths& paths, std::string_view remedy);

/// `valid` is the validation metrics, or null.
void write_summary(const RunPaths& paths, const RunSummary& summary, const Json& valid);

}  // namespace bivy::train
