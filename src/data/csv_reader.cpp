#include "data/csv_reader.h"

#include <arrow/array/builder_binary.h>
#include <arrow/csv/parser.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/arrow_status.h"
#include "data/csv_records.h"
#include "data/csv_sample.h"

namespace bivy::data {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
constexpr size_t kMostChunkRows = 65'536;

template <typename Visit>
void for_each_cell(const arrow::csv::BlockParser& parser, int column, const Visit& visit) {
  check(parser.VisitColumn(column, [&](const uint8_t* data, uint32_t size, bool /*quoted*/) {
    visit(std::string_view(reinterpret_cast<const char*>(data), size));
    return arrow::Status::OK();
  }));
}

std::shared_ptr<arrow::Array> text_column(const arrow::csv::BlockParser& parser, int column) {
  int64_t bytes = 0;
  for_each_cell(parser, column, [&](std::string_view cell) { bytes += std::ssize(cell); });
  arrow::StringBuilder builder;
  check(builder.Reserve(parser.num_rows()));
  check(builder.ReserveData(std::max<int64_t>(bytes, 1)));
  for_each_cell(parser, column, [&](std::string_view cell) { builder.UnsafeAppend(cell); });
  return check(builder.Finish());
}

class CsvReader final : public Reader {
 public:
  CsvReader(TableFile file, const Piece& piece, Projection projection)
      : file_(std::move(file)),
        indices_(std::move(projection.indices)),
        scanner_(file_, file_.text.delimiter, piece.begin, piece.end, piece.first_line) {
    arrow::FieldVector fields;
    for (std::string& name : projection.names) fields.push_back(arrow::field(std::move(name), arrow::utf8()));
    schema_ = arrow::schema(std::move(fields));
    // A file that is one piece is read from its very start.
    while (scanner_.line() < file_.text.data_line && scanner_.skip_line()) {
    }
  }

  std::optional<Chunk> next() override {
    Chunk chunk{.file = file_.name};
    collect_records(chunk.lines);
    if (chunk.lines.empty()) return std::nullopt;

    const auto rows = static_cast<int32_t>(chunk.lines.size());
    std::optional<std::pair<int64_t, int64_t>> ragged;
    arrow::csv::ParseOptions options = parse_options(file_.text.delimiter);
    options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
      ragged.emplace(row.number - 1, row.actual_columns);
      return arrow::csv::InvalidRowResult::Error;
    };
    arrow::csv::BlockParser parser(options, static_cast<int32_t>(file_.text.width), 1, rows);
    uint32_t parsed = 0;
    const arrow::Status status = parser.Parse(text_, &parsed);
    if (ragged) fail_ragged(chunk, ragged->first, ragged->second);
    check(status);
    BIVY_CHECK(parser.num_rows() == rows && parsed == text_.size());
    check_spare_cells(parser, chunk);

    arrow::ArrayVector columns;
    for (const int index : indices_) columns.push_back(text_column(parser, index));
    chunk.batch = arrow::RecordBatch::Make(schema_, rows, std::move(columns));
    return chunk;
  }

  Irregularities irregularities() const override { return irregularities_; }

 private:
  bool is_skipped_as_blank(std::string_view record) const {
    const TextLayout& layout = file_.text;
    if (!is_blank(record, layout.delimiter)) return false;
    const int64_t cells = std::ranges::count(record, layout.delimiter) + 1;
    return !layout.keep_empty_rows || cells == 1 || cells != layout.width;
  }

  /// Fills `text_` with the next rows, one for each line number.
  void collect_records(std::vector<int64_t>& lines) {
    text_.clear();
    while (text_.size() < kChunkBytes && lines.size() < kMostChunkRows) {
      const std::optional<Record> record = scanner_.next();
      if (!record) return;
      if (is_skipped_as_blank(record->text)) {
        ++irregularities_.blank_rows;
      } else if (file_.text.width > 1 && record->text == file_.text.header) {
        ++irregularities_.repeated_headers;
      } else {
        irregularities_.windows_1252_rows += record->was_windows_1252 ? 1 : 0;
        text_.append(record->text).push_back('\n');
        lines.push_back(record->line);
      }
    }
  }

  void check_spare_cells(const arrow::csv::BlockParser& parser, const Chunk& chunk) const {
    for (auto column = static_cast<int>(file_.columns.size()); column < file_.text.width; ++column) {
      int64_t row = 0;
      for_each_cell(parser, column, [&](std::string_view cell) {
        if (!trimmed(cell).empty()) {
          throw InputError("{}: {} stands beyond the last of the {}. Remove it, or give its column a name.",
                           chunk.place(row), quote(cell), counted(std::ssize(file_.columns), "column"));
        }
        ++row;
      });
    }
  }

  [[noreturn]] void fail_ragged(const Chunk& chunk, int64_t row, int64_t cells) const {
    const std::string delimiter = quote({&file_.text.delimiter, 1});
    std::string remedy = cells < file_.text.width
                             ? "Add the missing cells, or remove the line."
                             : fmt::format("Put quotes around any cell that holds {}, or remove the line.", delimiter);
    if (chunk.lines[row] == file_.text.data_line) {
      remedy += fmt::format(
          " If the table starts further down, pass --set csv.skip_lines=N; if its delimiter is not "
          "{}, pass --set csv.delimiter=\";\" with the right one.",
          delimiter);
    }
    throw InputError("{}: the row has {}, but the table has {}. {}", chunk.place(row), counted(cells, "cell"),
                     counted(file_.text.width, "column"), remedy);
  }

  TableFile file_;
  std::vector<int> indices_;
  std::shared_ptr<arrow::Schema> schema_;
  RecordScanner scanner_;
  std::string text_;
  Irregularities irregularities_;
};

}  // namespace

std::vector<Piece> csv_pieces(const TableFile& file, int64_t piece_bytes) {
  if (!file.is_seekable()) return {{.end = file.size, .bytes = file.size}};
  std::vector<Piece> pieces = {{.begin = file.text.data_offset, .end = file.size, .first_line = file.text.data_line}};
  RecordScanner scanner(file, file.text.delimiter, file.text.data_offset, file.size, file.text.data_line);
  // The last piece takes what is left, so that none is small.
  while (file.size - pieces.back().begin >= 2 * piece_bytes && scanner.next() && scanner.offset() < file.size) {
    if (scanner.offset() - pieces.back().begin < piece_bytes) continue;
    pieces.back().end = scanner.offset();
    pieces.push_back({.begin = scanner.offset(), .end = file.size, .first_line = scanner.line()});
  }
  for (Piece& piece : pieces) piece.bytes = piece.end - piece.begin;
  return pieces;
}

std::unique_ptr<Reader> read_csv(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<CsvReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
