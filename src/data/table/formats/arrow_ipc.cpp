// Arrow's file format, which Feather is too, and its stream format.

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/error.h"
#include "data/storage/arrow_status.h"
#include "data/storage/storage.h"
#include "data/table/formats/formats.h"
#include "data/table/formats/schema.h"

namespace bivy::data {
namespace {

using BatchPointer = std::shared_ptr<arrow::RecordBatch>;

template <typename T>
T whole(arrow::Result<T> result, const TableFile& file) {
  if (result.ok()) return std::move(result).ValueUnsafe();
  throw InputError("{}: the Arrow file is cut short or damaged ({}). Copy or write it again.", file.name,
                   cause_of(result.status()));
}

class Batches {
 public:
  Batches(const TableFile& file, int64_t first) : file_(file), next_(static_cast<int>(first)) {
    arrow::ipc::IpcReadOptions options;
    options.use_threads = false;
    const auto input = open_file(file.path_to_read());
    if (check(input->ReadAt(0, 1), "read", file.name)->ToString() == "A") {
      indexed_ = whole(arrow::ipc::RecordBatchFileReader::Open(input, options), file);
    } else {
      streamed_ = whole(arrow::ipc::RecordBatchStreamReader::Open(
                            check(arrow::io::RandomAccessFile::GetStream(input, 0, file.size)), options),
                        file);
    }
  }

  std::shared_ptr<arrow::Schema> schema() const { return indexed_ ? indexed_->schema() : streamed_->schema(); }
  bool is_seekable() const { return indexed_ != nullptr; }
  int64_t position() const { return next_; }

  /// Null at the end.
  BatchPointer next() {
    if (indexed_ && next_ == indexed_->num_record_batches()) return nullptr;
    ++next_;
    return whole(indexed_ ? indexed_->ReadRecordBatch(next_ - 1) : streamed_->Next(), file_);
  }

 private:
  const TableFile& file_;
  int next_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> indexed_;
  std::shared_ptr<arrow::RecordBatchReader> streamed_;
};

class ArrowReader final : public Reader {
 public:
  ArrowReader(TableFile file, const Piece& piece, Projection projection)
      : file_(std::move(file)),
        projection_(std::move(projection)),
        batches_(file_, piece.begin),
        end_(piece.end),
        next_row_(piece.first_line) {}

  std::optional<Chunk> next() override {
    while (!batch_ || taken_ == batch_->num_rows()) {
      const BatchPointer read = batches_.position() < end_ ? batches_.next() : nullptr;
      if (!read) return std::nullopt;
      arrow::ArrayVector columns;
      for (const int index : projection_.indices) {
        const std::vector<int>& path = file_.fields[index];
        columns.push_back(whole(column_at(read->column(path[0]), path), file_));
      }
      batch_ = batch_of(projection_, read->num_rows(), std::move(columns));
      taken_ = 0;
    }
    const int64_t most_bytes = kChunkBytes * file_.size_factor();
    const int64_t fitting = batch_->num_rows() / (1 + (arrow::util::TotalBufferSize(*batch_) / most_bytes));
    Chunk chunk{batch_->Slice(taken_, std::clamp<int64_t>(fitting, 1, kMostChunkRows)), file_.name, next_row_};
    taken_ += chunk.rows();
    next_row_ += chunk.rows();
    return chunk;
  }

 private:
  TableFile file_;
  Projection projection_;
  Batches batches_;
  int64_t end_;
  int64_t next_row_;
  BatchPointer batch_;
  int64_t taken_ = 0;
};

}  // namespace

std::vector<Piece> open_arrow(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  Batches batches(file, 0);
  add_columns(file, *batches.schema(), notes);
  add_categoricals(file, *batches.schema());
  std::vector<Piece> pieces;
  for (int64_t row = 1; const BatchPointer batch = batches.next(); row += batch->num_rows()) {
    file.has_rows = file.has_rows || batch->num_rows() > 0;
    if (file.has_rows && !batches.is_seekable()) return {{.end = INT32_MAX, .bytes = file.size}};
    if (pieces.empty() || pieces.back().bytes >= options.piece_bytes)
      pieces.push_back({.begin = batches.position() - 1, .first_line = row});
    pieces.back().end = batches.position();
    pieces.back().bytes += arrow::util::TotalBufferSize(*batch);
  }
  return file.has_rows ? pieces : std::vector<Piece>();
}

std::unique_ptr<Reader> read_arrow(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<ArrowReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
