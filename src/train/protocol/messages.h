#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "cluster/message.h"
#include "data/loader/cache.h"
#include "data/table/chunk.h"
#include "features/mismatch.h"
#include "features/profile.h"
#include "train/protocol/activity.h"
#include "train/protocol/estimate.h"
#include "train/run/metrics_log.h"
#include "train/run/pace.h"
#include "train/run/run_state.h"

// What the coordinator and its workers say to each other. They are of one release, so none of this is a format.
namespace bivy::train {

/// In the cache: see Setup.
inline constexpr const char* kProbe = "probe";

/// The first order.
struct Setup {
  std::string job;
  /// How many workers share this one's cores, itself included.
  int neighbours = 1;
  /// Its number among the workers, which stays when its rank changes.
  int id = 0;
  /// What the cache's probe holds. A worker that reads anything else there has another folder of that name.
  std::string probe;
  /// Whether to send its log as LogLines.
  bool sends_log = false;
  /// The same as `probe`, for the folder of the option `cache`.
  std::string cache_probe;
  /// See data/storage/privacy.h.
  uint32_t withheld_permissions = 0;
  /// See RunPaths.
  std::string local_folder;
};

/// Says what to do with the pieces that follow: profile them or, given a model, encode them.
struct UseTable {
  /// What encoding gives as its findings. For a census of the split's keys, no row goes into the cache.
  enum class Finds : uint8_t { Nothing, Keys, KeysByClass, Contents };

  std::string table;
  std::vector<std::string> columns_to_profile;
  features::Categories known_categories;
  std::string model;
  /// What the names of the cache's files begin with.
  std::string name;
  /// The rows to hold out: by a split, or for a run of format 1 by a share. Either may need each piece's first row, and
  /// then the row count.
  features::Split split;
  double holdout = 0;
  std::vector<int64_t> first_rows;
  Finds finds = Finds::Nothing;
  /// For Contents, which are the rows' keys by their contents: the only ones to give, sorted. If there are none, all.
  std::vector<uint64_t> sought;
  /// Whether to count the cells that are unlike those the model was fitted on.
  bool counts_cells = false;
  /// If it is not 0, the rows go into this many files by their keys, and none is held out.
  int64_t folds = 0;
};

/// In place of a UseTable: the job's kind of model knows what to do with the pieces that follow.
struct KindTask {
  std::string table;
  /// Any bytes, which only that kind reads.
  std::string details;
};

/// In place of a UseTable: says what to make of the pieces that follow, with the model in the cache.
struct Apply {
  enum class Task : uint8_t { Predict, Transform, Evaluate, Explain };

  Task task = Task::Predict;
  std::string table;
  std::vector<std::string> keep;
  /// The file that the coordinator makes of the parts, or with a slash at its end, the folder in which they stay.
  /// Evaluate has none, and Explain need not.
  std::string out;
  bool skips_bad_rows = false;
  /// What that folder's probe holds. A worker that reads anything else there leaves its parts in the cache.
  std::string probe;
  /// For Evaluate: the column by whose values the rows are also scored apart, if any.
  std::string by;

  bool keeps_parts() const { return out.ends_with('/'); }
};

struct ReadPieces {
  int64_t first = 0;
  int64_t count = 0;
};

/// Begins a new group, and asks for an Address.
struct Listen {
  int64_t generation = 0;
  /// Workers and servers.
  int size = 1;
  /// The order of the last line of metrics that the coordinator has.
  int64_t logged = 0;
  /// The IP address at which other hosts reach the coordinator's, if any has.
  std::string coordinators_host;
};

struct Train {
  RunPlan plan;
  /// The workers', and then the servers'.
  std::vector<std::string> addresses;
  std::vector<data::CacheFile> rows;
  std::vector<data::CacheFile> valid_rows;
  /// The step of the last checkpoint, or 0.
  int64_t resumed_step = 0;
  /// In the cache, the file of the weights to start from, unless they follow from the seed.
  std::string first_weights;
  /// The rank whose state the others take. Without one, all, servers too, start from the checkpoint.
  int source = -1;
  /// Whether any lacks the source's tensors.
  bool copies_tensors = false;
  /// Of the workers' shares of each batch. Without any, the shares are even.
  std::vector<int64_t> share_weights;
  /// For a tuning that cross-validates: `rows`, fold by fold.
  std::vector<std::vector<data::CacheFile>> folds;
  /// Whether the first worker waits for kReviewed after each validation that it reports.
  bool is_reviewed = false;
};

/// In place of a UseTable: each of the pieces that follow is one of these trainings, for one thread to do alone.
struct Trials {
  struct Training {
    /// With the trial's options.
    std::string job;
    /// The one to validate on.
    int64_t fold = 0;
    /// Of its file in the folder of trials.
    std::string name;
    /// Whether it starts though the time is up, and whether it may be cut short for doing badly.
    bool is_needed = false;
    bool may_be_cut = false;
    /// If above 0, it takes this many steps on the validation rows as well as the others, and does not validate.
    int64_t steps_on_all = 0;
  };

  Train base;
  std::vector<Training> trainings;
  /// For each epoch, the cost that a training must have reached by its end, or be cut short.
  std::vector<double> bar;
  /// In Unix seconds, or 0 for none. A training then ends at its next validation.
  double deadline = 0;
};

/// What one of those came to. Its piece's findings are this, or empty if it did not start.
struct Trained {
  /// Without a validation if it diverged.
  Progress progress;
  /// The least cost by the end of each epoch.
  std::vector<double> costs;
  double seconds = 0;
  bool was_cut = false;
};

std::string to_bytes(const Trained& trained);
Trained trained_from(std::string_view bytes);

/// In place of a Train, for `bivy check`: asks for a Surveyed.
struct Survey {
  std::vector<std::string> addresses;
  /// May be empty.
  std::string table;
};

/// For a worker that is left out for being slow: asks for a Probed.
struct Probe {};

using Order = std::variant<Setup, UseTable, KindTask, Apply, ReadPieces, Listen, Train, Survey, Probe, Trials>;

/// A worker's first words.
struct Introduction {
  /// Equal for workers that compete for the same cores.
  std::string cores;
  /// The IP address at which it reached the coordinator, unless it is on that host.
  std::string coordinators_host;
  int usable_cores = 1;
  /// By the cluster's scheduler, or else all that are usable.
  int granted_cores = 1;
  /// The HOST:PORT at which it offers the bundle to other nodes, if it does.
  std::string mirror;

  /// Unless the job says how many.
  int threads_among(int neighbours) const { return std::clamp(usable_cores / neighbours, 1, granted_cores); }
};

/// Answers the Setup.
struct Ready {};

struct LogLine {
  std::string text;
};

struct PieceResult {
  int64_t rows = 0;
  data::Irregularities irregularities;
  /// A profile, a score, or what was counted.
  std::string findings;
  /// How many more parts a profile has. They wait in the cache, so that the coordinator holds one at a time.
  int64_t spills = 0;
  /// A profile is of a few pieces: see scan_units. These are the rows of each.
  std::vector<int64_t> piece_rows;
  /// After encoding.
  data::CacheFile kept;
  data::CacheFile held_out;
  std::vector<data::CacheFile> folds;
  /// After a model has been applied, or if UseTable asks.
  features::ColumnCounts counts;
};

/// Does one piece. Safe to call from many threads. `check_in` may throw to give up.
using Work = std::function<PieceResult(size_t piece, const std::function<void()>& check_in)>;

struct PiecesRead {
  int64_t first = 0;
  std::vector<PieceResult> results;
  /// What was wrong with the input. It waits its turn, so that the fault reported is the first in the data.
  std::string fault;
};

/// Where a worker listens for its peers.
struct Address {
  int64_t generation = 0;
  std::string text;
  /// See Replica.
  int64_t position = -1;
  /// Those that the coordinator lacks.
  std::vector<MetricsLine> lines;
};

/// What a worker finds where it runs. A fault is empty if there is none.
struct Surveyed {
  int64_t memory = 0;
  /// For its copies of a remote cache.
  int64_t free_disk = 0;
  std::string run_folder_fault;
  std::string data_fault;
  std::string link_fault;
  std::string transport;
  /// Of an all-reduce of one number.
  double latency_seconds = 0;
  /// That each worker sends, in a large one.
  double bytes_per_second = 0;
};

/// From the first worker.
struct Report {
  Phase phase = Phase::Training;
  Progress progress;
  int64_t epoch = 0;
  /// When stopping early, where training will end unless it improves.
  int64_t last_step = 0;
  /// The mean since the last report. At the end it is the last step's, so that equal runs show equal figures.
  double loss = 0;
  int64_t generation = 0;
  /// Those since the last report.
  std::vector<MetricsLine> lines;
};

/// From the first worker, once it has written a checkpoint's shards.
struct Saved {
  Progress progress;
  std::string shards;
  int64_t generation = 0;
};

/// From each worker, with its heartbeat, unless it keeps advancing.
struct Pulse {
  Activity activity = Activity::Advancing;
};

struct Paced {
  int64_t generation = 0;
  Pace pace;
};

struct Probed {
  /// The share of the time for which its threads had a core.
  double share_of_cores = 1;
};

/// From the first worker: a line for the user.
struct Note {
  std::string text;
};

/// From the first worker, before its last report.
struct ProfileTable {
  std::string text;
};

/// From a worker that has been told to end. It works on until it is dismissed, since it may hold the only copy.
struct Leaving {};

struct Failure {
  enum class Cause : uint8_t { Input, Peer, Divergence, Other };

  Cause cause = Cause::Other;
  std::string message;
  int64_t generation = 0;
  /// If it could not form its group: see net::Unreachable.
  std::vector<int> unreachable;
  std::vector<int> host_mates;
};

using Reply = std::variant<PiecesRead, Address, Report, Note, ProfileTable, Estimate, Leaving, Failure, Introduction,
                           Ready, LogLine, Saved, Paced, Pulse, Surveyed, Probed>;

// These kinds of message travel apart from the orders, to reach a worker that is busy or blocked.

using cluster::kDismissal;
/// Ends the group whose generation is in the body. Its workers keep their state.
inline constexpr const char* kHalt = "halt";
/// Answers a Saved, with its step. The next checkpoint waits for that, so they cannot pile up.
inline constexpr const char* kCommitted = "committed";
/// Answers the report of a validation, with its step. See Observer::review.
inline constexpr const char* kReviewed = "reviewed";
/// Comes before each kStop of a job that a review has ended, so that the model that is saved is the finished one.
inline constexpr const char* kEndedByReview = "ended-by-review";
/// Has the first worker of that generation save what there is, and end its training.
inline constexpr const char* kStop = "stop";

cluster::Message pack(const Order& order);
cluster::Message pack(const Reply& reply);
Order unpack_order(const cluster::Message& message);
Reply unpack_reply(const cluster::Message& message);

}  // namespace bivy::train
