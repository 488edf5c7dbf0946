#pragma once

#include <string>

#include "base/tensor_source.h"
#include "train/run/run_paths.h"

namespace bivy::train {

/// What one training of a tuning leaves in the run folder.
struct TrialFile {
  static std::string path_of(const RunPaths& paths, const std::string& name);
  /// It leaves the weights out.
  static TrialFile read(const std::string& path);
  /// No file stays open, since a blend may have many members.
  static TensorSources weights_in(const std::string& path);
  void write(const std::string& path) const;

  TensorMap weights;
  /// Some of the rows that it was validated on, as far as a Score needs them, and its results for those.
  TensorMap rows;
  TensorMap results;
};

}  // namespace bivy::train
