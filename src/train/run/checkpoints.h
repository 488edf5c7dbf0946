#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "base/tensor_source.h"
#include "train/run/increments.h"

namespace bivy::train {

struct Checkpoint {
  int64_t step = 0;
  /// For one thread at a time. Reading them in order is quickest.
  TensorSources tensors;
  /// Exactly as saved, infinities included.
  std::shared_ptr<const Json> state;
};

/// Which rows of a larger tensor a tensor holds, by its name.
struct Portion {
  int64_t first_row = 0;
  int64_t of_rows = 0;
};
using Portions = std::map<std::string, Portion, std::less<>>;

/// A run's checkpoints/ folder. docs/run-folder.md gives the format.
class Checkpoints {
 public:
  /// A shard holds at most `shard_bytes` of values, or one row.
  explicit Checkpoints(std::string folder, int64_t shard_bytes = int64_t{32} << 20)
      : folder_(std::move(folder)), shard_bytes_(shard_bytes) {}

  /// A worker's half of saving. It gives a note of what it wrote, and removes nothing. Its files are named for its
  /// `generation`, so a worker that was given up for dead cannot spoil those of its successor.
  /// Each process that writes a part of a checkpoint has its own `writer` number.
  std::string write_shards(int64_t step, const TensorMap& tensors, int64_t generation, int writer = 0,
                           const Portions& portions = {}) const;
  /// The same for keyed tables, which must stay as they are while the draft needs them.
  TableDraft draft_tables(int64_t step, const keyed::Tables& tables) const;
  /// The pieces of keyed tables that a joined note lists, or a finished checkpoint.
  static TablePieces pieces_in_note(std::string_view note);
  TablePieces pieces_of(int64_t step) const;
  /// One note for those of several writers.
  static std::string joined(std::span<const std::string> notes);
  /// The coordinator's half, which makes them a checkpoint. Of those before it, two are kept.
  void commit(int64_t step, std::string_view shards, const Json& state) const;

  /// The newest sound checkpoint, or nullopt when none was ever finished. `warn` hears of each damaged one passed over.
  /// It is an InputError when all are damaged, or when one is in a newer format.
  std::optional<Checkpoint> latest(const std::function<void(const std::string&)>& warn) const;
  /// One that `latest` has vouched for. Only the files that are read are verified.
  Checkpoint open(int64_t step) const;

  /// Removes every checkpoint after `step`, with its files of keyed tables, and nothing else in the folder.
  void clear(int64_t step = -1) const;

 private:
  /// Of those that were written at `steps`, the files of keyed tables that no checkpoint lists.
  void remove_unlisted_tables(Range steps) const;

  std::string folder_;
  int64_t shard_bytes_;
};

}  // namespace bivy::train
