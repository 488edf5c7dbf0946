#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace bivy::train {

/// The user asked for a stop while there was nothing to save.
class Interrupted : public Error {
 public:
  using Error::Error;
  Interrupted() : Error("stopped before there was anything to keep.") {}
};

/// Training has made a number that is not finite, so its state must not be saved.
class Divergence : public Error {
 public:
  using Error::Error;
};

/// How far a job has come.
struct Status {
  /// A few ASCII words, such as "training".
  std::string phase;
  int64_t done = 0;
  std::optional<int64_t> total;
  std::optional<int64_t> epoch;
  std::optional<double> loss;
  std::optional<double> rows_per_second;
  /// The validation of the weights that would be kept, such as "auc 0.9274".
  std::string valid;
};

/// Asks whoever started a job to write rows of its own as Parquet. It writes an empty file if there are no more.
struct Pull {
  std::string path;
  /// How many of its rows come before them.
  int64_t first = 0;
  /// The most that are wanted. Fewer should be a multiple of `unit`.
  int64_t count = 0;
  int64_t unit = 1;
};

/// Whoever started a job. All are called on the thread that runs it.
struct Observer {
  /// A line for the user.
  std::function<void(std::string_view)> note;
  std::function<void(const Status&)> progress;
  /// Asked several times a second. Once it is true, it must stay so.
  std::function<bool()> wants_stop;
  /// Where `note` also keeps its lines, this is for those that may hold the job's secret.
  std::function<void(std::string_view)> confide = note;
  /// For the data `kFromCaller`: asks for some rows, and does not wait for them. Any thread may call it.
  std::function<void(const Pull&)> pull;
  /// Set if the data is to be read again for each epoch. It asks for that in the same way. The answer is a file at this
  /// path, with a JSON list of the files that hold the rows.
  std::function<void(const std::string&)> read_again;
  /// Set if training is to wait after each validation. Given its step and its line of metrics, it says whether training
  /// should end there. While it says nothing, it is asked again.
  std::function<std::optional<bool>(int64_t, std::string_view)> review;
};

}  // namespace bivy::train
