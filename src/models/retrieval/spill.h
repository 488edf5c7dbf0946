#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.h"

// Records on their way to whoever has their id's shard. A file holds them slot by slot, so a shard's are one read.
namespace bivy::models::retrieval {

class SpillWriter {
 public:
  /// Its files are `name`-0, `name`-1 and so on, in `folder`.
  SpillWriter(std::string folder, std::string name);

  void add(std::string_view id, std::string_view contents);
  /// The names of its files.
  std::vector<std::string> finish();

 private:
  void write_file();

  std::string folder_;
  std::string name_;
  std::vector<std::string> slots_;
  int64_t bytes_ = 0;
  std::vector<std::string> files_;
};

/// Calls `visit(id, contents)` for the records in those slots. One id's come in the order in which they were added.
void read_spills(std::string_view folder, std::span<const std::string> files, Range slots,
                 const std::function<void(std::string_view, std::string_view)>& visit);

}  // namespace bivy::models::retrieval
