#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cluster/message.h"
#include "data/cache.h"
#include "data/chunk.h"
#include "train/estimate.h"
#include "train/run_state.h"

// What the coordinator and its workers say to each other. They are of one release, so none of this is a format.
namespace bivy::train {

/// The first order.
struct Setup {
  std::string job;
  /// How many workers share this one's host, itself included.
  int neighbours = 1;
};

/// Says what to do with the pieces that follow: profile them or, given a model, encode them into the cache.
struct UseTable {
  std::string table;
  std::vector<std::string> columns_to_profile;
  std::string model;
  /// What the names of the cache's files begin with.
  std::string name;
  /// The share of rows to hold out. For that, each piece's first row and then the row count.
  double holdout = 0;
  std::vector<int64_t> first_rows;
};

struct ReadPieces {
  int64_t first = 0;
  int64_t count = 0;
};

/// Asks for an Address.
struct Listen {};

struct Train {
  Course course;
  std::vector<std::string> addresses;
  std::vector<data::CacheFile> rows;
  std::vector<data::CacheFile> valid_rows;
  /// The step of the checkpoint to continue from, or 0.
  int64_t resumed_step = 0;
  /// The file of the weights to start from, unless they follow from the seed.
  std::string first_weights;
};

/// For the first worker, which saves what there is and ends its training.
struct Stop {};

using Order = std::variant<Setup, UseTable, ReadPieces, Listen, Train, Stop>;

struct PieceResult {
  int64_t rows = 0;
  data::Irregularities irregularities;
  /// After profiling.
  std::string profile;
  /// After encoding.
  data::CacheFile kept;
  data::CacheFile held_out;
};

struct PiecesRead {
  int64_t first = 0;
  std::vector<PieceResult> results;
  /// What was wrong with the input. It waits its turn, so that the fault reported is the first in the data.
  std::string fault;
};

/// Where a worker listens for its peers.
struct Address {
  std::string text;
};

/// From the first worker.
struct Report {
  enum class Phase : uint8_t { Training, Done, Stopped };

  Phase phase = Phase::Training;
  Standing standing;
  int64_t epoch = 0;
  /// When stopping early, where training will end unless it improves.
  int64_t last_step = 0;
  /// The mean since the last report.
  double loss = 0;
};

/// From the first worker: a line for the user.
struct Note {
  std::string text;
};

/// From the first worker, before its last report.
struct ProfileTable {
  std::string text;
};

/// From a worker that has been told to end. Schedulers tell every process of a job at once.
struct StopRequest {};

struct Failure {
  enum class Cause : uint8_t { Input, Peer, Other };

  Cause cause = Cause::Other;
  std::string message;
};

using Reply = std::variant<PiecesRead, Address, Report, Note, ProfileTable, Estimate, StopRequest, Failure>;

/// The kind of the message that ends a worker. It travels apart from the orders, to reach one that is blocked.
inline constexpr const char* kDismissal = "dismissal";

cluster::Message pack(const Order& order);
cluster::Message pack(const Reply& reply);
Order unpack_order(const cluster::Message& message);
Reply unpack_reply(const cluster::Message& message);

}  // namespace bivy::train
