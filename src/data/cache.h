#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "data/row_layout.h"
#include "data/storage.h"

namespace arrow {
class Schema;
}
namespace arrow::ipc {
class RecordBatchWriter;
}

// Encoded rows on disk, so that epochs parse nothing. A file is an Arrow IPC stream of equal blocks with one column:
// the packed row and its checksum. So any row's offset can be computed, and it can be read and verified alone.
// The cache is scratch space of one job, and another release need not read it.
namespace bivy::data {

struct CacheFile {
  /// Within the cache's folder.
  std::string name;
  int64_t rows = 0;
};

inline int64_t rows_in(const std::vector<CacheFile>& files) {
  int64_t rows = 0;
  for (const CacheFile& file : files) rows += file.rows;
  return rows;
}

/// Writes one file of the cache.
class CacheWriter {
 public:
  CacheWriter(std::string_view folder, std::string name);

  /// Every call, for every file of a cache, has the same names, types and row shapes.
  void append(const TensorMap& rows);
  /// Makes the file appear, unless it has no rows.
  CacheFile finish();

 private:
  void start(const RowLayout& layout);
  void write_block();

  std::string path_;
  CacheFile written_;
  RowLayout layout_;
  uint64_t checksum_key_ = 0;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<NewFile> file_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer_;
  std::vector<std::byte> block_;
};

/// The rows of several cache files, end to end. For one thread at a time. A missing or damaged file is an Error.
class Cache {
 public:
  /// The files hold at least one row between them.
  Cache(std::string_view folder, const std::vector<CacheFile>& files);

  int64_t rows() const { return starts_.back(); }
  const RowLayout& layout() const { return layout_; }

  /// Whether a read is a request over the network.
  bool is_remote() const { return !is_local(paths_[0]); }
  /// The same rows, for another thread.
  Cache twin() const;

  /// Copies packed rows to `into`, which has room for them.
  void read(int64_t first, int64_t count, std::byte* into);

 private:
  struct OpenFile {
    size_t index = 0;
    std::shared_ptr<arrow::io::RandomAccessFile> file;
  };

  void read_geometry();
  int64_t offset_of(int64_t row) const;
  arrow::io::RandomAccessFile& opened(size_t file);
  void read_in_block(size_t file, int64_t first, int64_t count, std::byte* into);

  std::vector<std::string> paths_;
  /// Each file's first row, then the row count.
  std::vector<int64_t> starts_ = {0};
  RowLayout layout_;
  uint64_t checksum_key_ = 0;
  int64_t schema_bytes_ = 0;
  int64_t block_header_bytes_ = 0;
  std::vector<OpenFile> open_;
  std::vector<std::byte> scratch_;
};

}  // namespace bivy::data
