#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "models/retrieval/snapshot.h"

namespace bivy::models::retrieval {

/// A folder of numbered snapshots. Each has a design, which lists its files. Those never change, are shared between
/// snapshots, and lie as a model's files of tables do, so that a model can list them too.
class SnapshotStore {
 public:
  explicit SnapshotStore(std::string folder) : folder_(std::move(folder)) {}

  bool has(int64_t number) const;
  Snapshot open(int64_t number) const;
  /// For a design that is not in the store.
  Snapshot open(const Design& design) const;

  /// Gives its name. The tensors are parts of the snapshot of that number.
  std::string write_file(int64_t number, const TensorMap& tensors) const;
  /// Makes the snapshot whole, once its files are there.
  void commit(const Design& design) const;
  /// Writes a snapshot from elsewhere under a new number, without increments.
  void adopt(const Snapshot& snapshot, int64_t number) const;
  /// Only the files that `other` lacks.
  void copy(int64_t number, const SnapshotStore& other) const;
  /// Removes the snapshots that are after `number`, or more than a few before it.
  void prune(int64_t number) const;

 private:
  std::string path_of_design(int64_t number) const;
  Design design(int64_t number) const;

  std::string folder_;
};

}  // namespace bivy::models::retrieval
