// ORC, in which Hive keeps its tables.

#include <arrow/adapters/orc/adapter.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <map>

#include "base/error.h"
#include "data/storage/arrow_status.h"
#include "data/table/formats/formats.h"
#include "data/table/formats/schema.h"

namespace bivy::data {
namespace {

using OrcFile = arrow::adapters::orc::ORCFileReader;

/// The footer gives only the stored size of rows, which is taken to be this much smaller.
constexpr int64_t kOrcCompression = 8;

void check_orc(const arrow::Status& status, const TableFile& file) {
  if (status.ok()) return;
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (status.message().find("Time zone file") != std::string::npos) {
    throw InputError(
        "{}: ORC's times need the time zone database, which this machine lacks. Set TZDIR to a copy of it.", file.name);
  }
  throw InputError("{}: the ORC file is cut short or damaged ({}). Copy or write it again.", file.name,
                   cause_of(status));
}

template <typename T>
T check_orc(arrow::Result<T> result, const TableFile& file) {
  check_orc(result.status(), file);
  return std::move(result).ValueUnsafe();
}

std::unique_ptr<OrcFile> open_orc_file(const TableFile& file) {
  return check_orc(OrcFile::Open(open_file(file.path_to_read()), arrow::default_memory_pool()), file);
}

class OrcReader final : public Reader {
 public:
  OrcReader(TableFile file, const Piece& piece, Projection projection)
      : file_(std::move(file)),
        projection_(std::move(projection)),
        orc_(open_orc_file(file_)),
        next_stripe_(piece.begin),
        end_stripe_(piece.end),
        next_row_(piece.first_line) {
    for (const int index : projection_.indices) position_of_field_[file_.fields[index][0]] = 0;
    if (position_of_field_.empty()) position_of_field_[0] = 0;  // to select none would select all
    for (auto& [field, position] : position_of_field_) {
      position = static_cast<int>(fields_.size());
      fields_.push_back(field);
    }
  }

  std::optional<Chunk> next() override {
    std::shared_ptr<arrow::RecordBatch> batch = stripe_ ? check_orc(stripe_->Next(), file_) : nullptr;
    while (!batch) {
      if (next_stripe_ == end_stripe_) return std::nullopt;
      const auto stripe = orc_->GetStripeInformation(next_stripe_++);
      if (stripe.num_rows == 0) continue;
      const int64_t fitting =
          stripe.num_rows / (1 + (stripe.length * kOrcCompression / (kChunkBytes * file_.size_factor())));
      check_orc(orc_->Seek(stripe.first_row_id), file_);
      stripe_ = check_orc(orc_->NextStripeReader(std::clamp<int64_t>(fitting, 1, kMostChunkRows), fields_), file_);
      batch = check_orc(stripe_->Next(), file_);
    }
    arrow::ArrayVector columns;
    for (const int index : projection_.indices) {
      const std::vector<int>& path = file_.fields[index];
      columns.push_back(check_orc(column_at(batch->column(position_of_field_.at(path[0])), path), file_));
    }
    Chunk chunk{batch_of(projection_, batch->num_rows(), std::move(columns)), file_.name, next_row_};
    next_row_ += chunk.rows();
    return chunk;
  }

 private:
  TableFile file_;
  Projection projection_;
  std::unique_ptr<OrcFile> orc_;
  /// The library delivers each field once, in the file's order.
  std::map<int, int> position_of_field_;
  std::vector<int> fields_;
  int64_t next_stripe_;
  int64_t end_stripe_;
  int64_t next_row_;
  std::shared_ptr<arrow::RecordBatchReader> stripe_;
};

}  // namespace

std::vector<Piece> open_orc(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  const std::unique_ptr<OrcFile> orc = open_orc_file(file);
  const std::shared_ptr<arrow::Schema> schema = check_orc(orc->ReadSchema(), file);
  if (schema->GetFieldByName("originalTransaction") && schema->GetFieldByName("row")) {
    throw InputError(
        "{} is part of a transactional Hive table, whose files also hold rows that were deleted. Copy the current rows "
        "to a plain table, as with CREATE EXTERNAL TABLE ... AS SELECT.",
        file.name);
  }
  add_columns(file, *schema, notes);
  file.has_rows = orc->NumberOfRows() > 0;
  std::vector<Piece> pieces;
  for (int64_t index = 0; file.has_rows && index < orc->NumberOfStripes(); ++index) {
    const auto stripe = orc->GetStripeInformation(index);
    if (pieces.empty() || pieces.back().bytes >= options.piece_bytes) {
      pieces.push_back({.begin = index, .first_line = stripe.first_row_id + 1});
    }
    pieces.back().end = index + 1;
    pieces.back().bytes += stripe.length;
  }
  return pieces;
}

std::unique_ptr<Reader> read_orc(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<OrcReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
