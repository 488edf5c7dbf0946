#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/tensor_source.h"

namespace bivy::keyed {
class Tables;
}

// How keyed tables are saved. Their files lie in the folder `tables`, beside the checkpoints that share them, and never
// change. A checkpoint lists those of the one before it, and adds files that hold what has changed since. Now and then
// it starts afresh, with files that hold everything. A model lists copies of some of the same files.
namespace bivy::train {

/// One segment of each keyed table (see keyed/segment.h), in two files.
struct TablePiece {
  struct File {
    std::string name;
    int64_t size = 0;
    /// Their sources cannot be read.
    TensorSources tensors;
  };

  bool is_best = false;
  int64_t step = 0;
  Range buckets;
  /// It needs no earlier piece.
  bool is_whole = false;
  /// About how much memory its keys take.
  int64_t bytes = 0;
  File for_model;
  File for_training;
};
using TablePieces = std::vector<TablePiece>;

/// Those that a checkpoint's layout, or a writer's note of one, lists.
TablePieces pieces_in(const Json& layout);

/// One process's part in saving the keyed tables of a step.
class TableDraft {
 public:
  /// `earlier` are the pieces of the last checkpoint in `folder`, which is of `earlier_step`. `tables` must stay as
  /// they are until this has been detached or written.
  TableDraft(std::string folder, const keyed::Tables& tables, int64_t step, const TablePieces& earlier,
             int64_t earlier_step);

  /// Copies what is to be written, so that training can go on. False if that would take too much memory: more than a
  /// piece and a quarter of the tables, or than there is to spare.
  bool detach();
  /// Gives a note, as Checkpoints::write_shards does. `check` sees each piece first, and may throw.
  std::string write(const std::function<void(const TensorMap&)>& check);

 private:
  struct Planned {
    TablePiece piece;
    std::function<TensorMap()> gather;
  };

  TablePiece::File write_file(const TensorMap& tensors) const;

  std::string folder_;
  int64_t step_;
  int64_t table_bytes_ = 0;
  TablePieces kept_;
  std::vector<Planned> planned_;
};

/// What a model needs of the pieces in `folder`: the best ones if it `keeps_best` and there are any.
struct ModelTables {
  ModelTables(const std::string& folder, const TablePieces& pieces, bool keeps_best);

  std::vector<std::string> files;
  /// Their segments, which are mapped when they are read.
  TensorSources segments;
};

}  // namespace bivy::train
