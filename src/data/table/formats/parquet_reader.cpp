#include "data/table/formats/parquet_reader.h"

#include <arrow/array/array_base.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "data/storage/arrow_status.h"
#include "data/storage/storage.h"
#include "data/table/formats/formats.h"
#include "data/table/formats/parquet_depth.h"
#include "data/table/formats/schema.h"

namespace bivy::data {
namespace {

constexpr int64_t kParquetChunkBytes = int64_t{2} << 20;
constexpr int64_t kFirstChunkRows = 16;
constexpr int64_t kChunkGrowth = 16;
constexpr int64_t kBufferPerColumn = int64_t{32} << 10;
constexpr int64_t kRemoteBufferBytes = int64_t{48} << 20;

/// Runs a call into the Parquet library, which reports damage both as statuses and as exceptions.
template <typename Call>
auto guarded(std::string_view place, const Call& call) {
  std::string cause;
  try {
    auto result = call();
    if (result.ok()) return std::move(result).ValueUnsafe();
    if (result.status().IsOutOfMemory()) throw std::bad_alloc();
    cause = cause_of(result.status());
  } catch (const parquet::ParquetException& failure) {
    cause = cause_of(arrow::Status::IOError(failure.what()));
  }
  throw InputError("{}: the Parquet file is cut short or damaged ({}). Copy or write it again.", place, cause);
}

/// `piece_bytes` is how much of it is to be read.
std::unique_ptr<parquet::arrow::FileReader> open_reader(const TableFile& file, int64_t piece_bytes,
                                                        std::shared_ptr<parquet::FileMetaData> footer = nullptr) {
  // Pages are streamed, or else a whole row group would be held at once. But each read of a remote file is a request,
  // so there a piece is fetched whole if it fits, and otherwise in a large part of each column.
  const bool is_remote = !is_local(file.path_to_read());
  const int64_t share = kRemoteBufferBytes / std::max<int64_t>(std::ssize(file.columns), 1);
  parquet::ReaderProperties pages;
  pages.enable_buffered_stream();
  pages.set_buffer_size(is_remote ? std::max(share, kBufferPerColumn) : kBufferPerColumn);
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches(/*use_threads=*/false);
  batches.set_pre_buffer(is_remote && piece_bytes <= kRemoteBufferBytes);
  batches.set_cache_options({.hole_size_limit = int64_t{1} << 20, .range_size_limit = int64_t{16} << 20, .lazy = true});
  batches.set_batch_size(kFirstChunkRows);
  // Nanoseconds would wrap around outside the years 1677 to 2262.
  batches.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  return guarded(file.name, [&]() -> arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> {
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(open_file(file.path_to_read()), pages, std::move(footer)));
    return builder.properties(batches)->Build();
  });
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

/// The schema that the file was written from, or null. The library restores from it
/// neither a dictionary of numbers nor the zone of an INT96.
arrow::Result<std::shared_ptr<arrow::Schema>> written_schema(parquet::arrow::FileReader& reader) {
  const auto metadata = reader.parquet_reader()->metadata()->key_value_metadata();
  if (!metadata || !metadata->Contains("ARROW:schema")) return nullptr;
  ARROW_ASSIGN_OR_RAISE(const std::string encoded, metadata->Get("ARROW:schema"));
  ARROW_ASSIGN_OR_RAISE(std::string bytes, arrow::util::base64_decode(encoded));
  arrow::io::BufferReader input(arrow::Buffer::FromString(std::move(bytes)));
  arrow::ipc::DictionaryMemo dictionaries;
  return arrow::ipc::ReadSchema(&input, &dictionaries);
}

/// The type, with its zone, of a column of INT96. Null for any other.
std::shared_ptr<arrow::DataType> int96_type(const parquet::arrow::SchemaManifest& manifest,
                                            const std::vector<int>& path,
                                            const std::shared_ptr<arrow::Schema>& written) {
  const parquet::arrow::SchemaField* field = &manifest.schema_fields.at(path[0]);
  for (const int member : std::span(path).subspan(1)) field = &field->children.at(member);
  if (!field->is_leaf() || manifest.descr->Column(field->column_index)->physical_type() != parquet::Type::INT96) {
    return nullptr;
  }
  const auto origin = written ? arrow::FieldPath(path).Get(*written).ValueOr(nullptr) : nullptr;
  const auto* time = origin ? dynamic_cast<const arrow::TimestampType*>(origin->type().get()) : nullptr;
  return arrow::timestamp(arrow::TimeUnit::MICRO, time ? time->timezone() : "UTC");
}

class ParquetReader final : public Reader {
 public:
  ParquetReader(const TableFile& file, const Piece& piece, Projection projection,
                std::unique_ptr<parquet::arrow::FileReader> opened)
      : name_(file.name),
        chunk_bytes_(kParquetChunkBytes * file.size_factor()),
        projection_(std::move(projection)),
        next_row_(piece.first_line),
        file_(std::move(opened)) {
    // The library delivers each field once, in the file's order.
    for (const int index : projection_.indices) {
      paths_.push_back(file.fields[index]);
      position_of_field_[paths_.back()[0]] = 0;
    }
    std::vector<int> leaves;
    int position = 0;
    for (auto& [index, place] : position_of_field_) {
      place = position++;
      add_leaves(file_->manifest().schema_fields.at(index), leaves);
    }
    const auto written = guarded(name_, [&] { return written_schema(*file_); });
    for (const std::vector<int>& path : paths_) int96_types_.push_back(int96_type(file_->manifest(), path, written));
    std::vector<int> row_groups(piece.end - piece.begin);
    std::iota(row_groups.begin(), row_groups.end(), piece.begin);
    batches_ = guarded(name_, [&] { return file_->GetRecordBatchReader(row_groups, leaves); });
    end_row_ = next_row_;
    for (const int group : row_groups) end_row_ += file_->parquet_reader()->metadata()->RowGroup(group)->num_rows();
  }

  std::optional<Chunk> next() override {
    if (next_row_ >= end_row_) return std::nullopt;
    const std::string place = fmt::format("{}, from row {}", name_, next_row_);
    const auto batch = guarded(place, [&]() -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
      ARROW_ASSIGN_OR_RAISE(auto read, batches_->Next());
      if (!read || read->num_rows() == 0) return arrow::Status::Invalid("it has fewer rows than its footer says");
      return read;
    });

    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (size_t i = 0; i < projection_.names.size(); ++i) {
      const auto column = batch->column(position_of_field_.at(paths_[i][0]));
      columns.push_back(guarded(place, [&] { return column_at(column, paths_[i]); }));
      if (int96_types_[i]) columns.back() = check(columns.back()->View(int96_types_[i]));
      fields.push_back(arrow::field(projection_.names[i], columns.back()->type()));
    }
    Chunk chunk{arrow::RecordBatch::Make(arrow::schema(std::move(fields)), batch->num_rows(), std::move(columns)),
                name_, next_row_};
    next_row_ += chunk.rows();
    resize_chunks(*chunk.batch);
    return chunk;
  }

 private:
  /// The footer does not tell how large rows are once decoded, so each chunk is sized from the one before.
  void resize_chunks(const arrow::RecordBatch& last) {
    const int64_t fitting = chunk_bytes_ * last.num_rows() / std::max<int64_t>(1, arrow::util::TotalBufferSize(last));
    file_->set_batch_size(std::clamp<int64_t>(fitting, 1, std::min(kMostChunkRows, last.num_rows() * kChunkGrowth)));
  }

  std::string name_;
  int64_t chunk_bytes_;
  Projection projection_;
  std::vector<std::vector<int>> paths_;
  std::map<int, int> position_of_field_;
  arrow::DataTypeVector int96_types_;
  int64_t next_row_;
  int64_t end_row_ = 0;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

std::vector<Piece> cut_into_pieces(const parquet::FileMetaData& footer, int64_t piece_bytes) {
  std::vector<Piece> pieces;
  int64_t row = 1;
  for (int index = 0; index < footer.num_row_groups(); ++index) {
    const auto group = footer.RowGroup(index);
    if (group->num_rows() <= 0) continue;
    if (pieces.empty() || pieces.back().bytes >= piece_bytes || pieces.back().end != index) {
      pieces.push_back({.begin = index, .first_line = row});
    }
    pieces.back().end = index + 1;
    // Older writers leave the compressed size out.
    const int64_t compressed = group->total_compressed_size();
    pieces.back().bytes += compressed > 0 ? compressed : group->total_byte_size();
    row += group->num_rows();
  }
  return pieces;
}

}  // namespace

/// A footer grows with the file's row groups, as its pieces do, so parsing it for each of them takes quadratic time.
/// Pieces are read in order, and it is enough to keep the last.
class FooterCache {
 public:
  std::unique_ptr<parquet::arrow::FileReader> open(const TableFile& file, int64_t piece_bytes) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(path_, file.absolute_path) != file.absolute_path) footer_.reset();
    auto reader = open_reader(file, piece_bytes, footer_);
    footer_ = reader->parquet_reader()->metadata();
    return reader;
  }

 private:
  std::mutex mutex_;
  std::string path_;
  std::shared_ptr<parquet::FileMetaData> footer_;
};

std::shared_ptr<FooterCache> make_footer_cache() { return std::make_shared<FooterCache>(); }

std::vector<Piece> open_parquet(TableFile& file, int64_t piece_bytes, std::vector<std::string>& notes) {
  check_parquet_depth(file);
  const auto reader = open_reader(file, 0);
  arrow::FieldVector fields;
  for (const parquet::arrow::SchemaField& field : reader->manifest().schema_fields) fields.push_back(field.field);
  add_columns(file, arrow::Schema(std::move(fields)), notes);
  if (const auto written = guarded(file.name, [&] { return written_schema(*reader); }))
    add_categoricals(file, *written);
  std::vector<Piece> pieces = guarded(file.name, [&] {
    return arrow::Result<std::vector<Piece>>(cut_into_pieces(*reader->parquet_reader()->metadata(), piece_bytes));
  });
  file.has_rows = !pieces.empty();
  return pieces;
}

std::unique_ptr<Reader> read_parquet(const TableFile& file, const Piece& piece, Projection projection,
                                     FooterCache& footers) {
  // Threads that read a file each need not take turns.
  const bool is_most_of_file = 2 * piece.bytes > file.size;
  return std::make_unique<ParquetReader>(
      file, piece, std::move(projection),
      is_most_of_file ? open_reader(file, piece.bytes) : footers.open(file, piece.bytes));
}

}  // namespace bivy::data
