#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_source.h"
#include "graph/graph.h"

namespace bivy::models {

/// Maps the files that hold a model's large tables. Those in its folder of tables never change, so one that the last
/// model had is not read again for the next.
class TableFiles {
 public:
  /// With `copies`, it maps copies of its own (see data::MappedFile), as a process must that outlives the files.
  explicit TableFiles(bool copies = false) : copies_(copies) {}

  /// The tensors in these files of a model folder. A missing or damaged one is an InputError.
  TensorSources open(const std::string& folder, const std::vector<std::string>& names);
  /// Makes the sources of the graph's large plain tables views of the safetensors file that they are from.
  void map_plain(std::string_view path, const Graph& graph, TensorSources& weights) const;

 private:
  bool copies_;
  std::map<std::string, TensorMap> kept_;
};

/// The weights that are large tables, or segments of keyed ones.
std::vector<std::string> large_tables_among(const TensorSources& weights, const Graph& graph);

struct WrittenFile {
  std::string name;
  int64_t size = 0;
};
/// Into the folder of tables in `folder`. Its name has the step and the checksum.
WrittenFile write_table_file(std::string_view folder, int64_t step, const TensorMap& tensors);
/// Nothing if it is no such name.
std::optional<uint64_t> checksum_in_name(std::string_view name);

}  // namespace bivy::models
