#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "data/storage.h"
#include "train/job/job.h"
#include "train/store/local_file.h"

namespace bivy::train {

/// Where things are in a run folder.
struct RunPaths {
  std::string root;

  std::string job() const { return data::join_path(root, "job.toml"); }
  std::string model() const { return data::join_path(root, "model"); }
  std::string checkpoints() const { return data::join_path(root, "checkpoints"); }
  std::string metrics() const { return data::join_path(root, "metrics.jsonl"); }
  std::string members() const { return data::join_path(root, "members.json"); }
  std::string summary() const { return data::join_path(root, "summary.json"); }
  std::string trace() const { return data::join_path(root, "trace.json"); }
  std::string logs() const { return data::join_path(root, "logs"); }
  std::string cache() const { return data::join_path(root, "cache"); }
  /// Marks the folder as Bivy's, gives its format version, and carries the lock.
  std::string marker() const { return data::join_path(root, "bivy-run.json"); }
};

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
};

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

  /// Call once the data and the checkpoint to resume from have been accepted. Unless the job resumes, this removes the
  /// earlier run. Then it writes job.toml.
  void begin(const Job& job);

  void write_members(std::span<const RunMember> members) const;
  /// `valid` is the validation metrics, or null. Does nothing before `begin`: the summary there is the earlier run's.
  void write_summary(const RunSummary& summary, const Json& valid) const;

 private:
  void remove_earlier_run() const;
  void withdraw() const;

  RunPaths paths_;
  bool made_folder_ = false;
  bool begun_ = false;
  std::unique_ptr<LocalFile> marker_;
  std::vector<data::FileInfo> earlier_logs_;
};

}  // namespace bivy::train
