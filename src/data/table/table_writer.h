#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "data/storage/storage.h"
#include "data/table/chunk.h"

namespace bivy::data {

/// A column computed for the rows of a chunk. A tensor's rows become nested lists.
struct NewColumn {
  std::string name;
  std::variant<std::vector<float>, std::vector<double>, std::vector<int64_t>, std::vector<bool>,
               std::vector<std::string>, Tensor>
      values;
  /// If a tensor's rows differ in length: how much of its second axis each has.
  std::optional<std::vector<int32_t>> lengths;
};

class Sink;

/// Streams rows to a .csv, .parquet or .jsonl file, which appears only when `finish` is called.
class TableWriter {
 public:
  /// Refuses any other extension, and a path that cannot be written.
  explicit TableWriter(std::string_view path);
  /// Writes some of the rows of `path` to the file `part`, for another writer to `append`.
  TableWriter(std::string_view path, std::string_view part);
  ~TableWriter();
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;

  /// Every batch has the same column names.
  void write(const arrow::RecordBatch& batch);
  /// Writes the chunk's columns named in `keep`, then `added`. For a table without rows, pass `Chunk{}` and empty
  /// columns, so that the file still gets its header.
  void write(const Chunk& chunk, std::span<const std::string> keep, std::span<const NewColumn> added);
  void append(std::string_view part);
  /// At least one `write` comes first.
  void finish();
  /// Sentences for the user on what writing changed.
  std::vector<std::string> notes() const;

 private:
  bool is_parquet_;
  std::unique_ptr<NewFile> file_;
  std::unique_ptr<Sink> sink_;
  std::vector<std::string> names_;
};

}  // namespace bivy::data
