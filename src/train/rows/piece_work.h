#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/loader/holdout.h"
#include "data/table/table.h"
#include "features/encoder.h"
#include "train/options/job.h"
#include "train/protocol/messages.h"

namespace bivy::train {

/// How many profiles a scan of so many pieces makes. Each is of an even share of them (see `share_of`), which a worker
/// takes in by itself, so the coordinator's merging grows only as the root of the table's size.
int64_t scan_units(int64_t pieces);

/// The file of one of the parts of a unit's profile that its result has no room for.
std::string profile_spill(const std::string& cache, const UseTable& use, int64_t unit, int64_t part);

/// A worker's part in reading one table: profiling its pieces, counting their keys, or encoding them into the run's
/// cache.
class PieceWork {
 public:
  /// `table` and `cache` have the paths by which this worker reaches them. For `local_rows`, see RunPaths::local_rows.
  PieceWork(const Job& job, const UseTable& use, data::Table table, std::string cache, std::string local_rows = "");

  /// Safe to call from many threads. `check_in` is called after each chunk, and may throw to give up.
  /// In a scan, `piece` is the number of a unit.
  PieceResult read(size_t piece, const std::function<void()>& check_in) const;

 private:
  PieceResult profile(size_t unit, const std::function<void()>& check_in) const;
  PieceResult count_keys(size_t piece, const std::function<void()>& check_in) const;
  PieceResult encode(size_t piece, const std::function<void()>& check_in, bool uses_palettes) const;

  /// Takes some rows, what they were encoded as, and the position of the first in the table.
  using Take = std::function<void(const data::Chunk&, const TensorMap&, int64_t)>;
  PieceResult each_run(size_t piece, const std::function<void()>& check_in, const Take& take) const;
  std::vector<bool> rows_held_out(const data::Chunk& chunk, const TensorMap& rows, int64_t first_row) const;

  UseTable use_;
  data::Table table_;
  features::Settings settings_;
  std::string cache_;
  std::string local_rows_;
  /// On that disk. What has gone since counts as this job's, whichever of its workers took it.
  int64_t free_at_first_;
  std::optional<features::Encoder> encoder_;
  std::optional<data::Holdout> holdout_;
};

}  // namespace bivy::train
