#include "data/csv_reader.h"

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>
#include <arrow/csv/parser.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/arrow_status.h"
#include "data/csv_records.h"
#include "data/csv_sample.h"
#include "data/formats/formats.h"

namespace bivy::data {
namespace {

constexpr size_t kMostFooterLines = 10;

template <typename Visit>
void for_each_cell(const arrow::csv::BlockParser& parser, int column, const Visit& visit) {
  check(parser.VisitColumn(column, [&](const uint8_t* data, uint32_t size, bool /*quoted*/) {
    visit(std::string_view(reinterpret_cast<const char*>(data), size));
    return arrow::Status::OK();
  }));
}

// For a cell of a few bytes, a call to memcpy would take longer than the copy.
void copy_cell(std::string_view cell, char* to) {
  const size_t size = cell.size();
  if (size > 8) {
    std::memcpy(to, cell.data(), size);
  } else if (size >= 4) {
    std::memcpy(to, cell.data(), 4);
    std::memcpy(to + size - 4, &cell[size - 4], 4);
  } else if (size > 0) {
    for (const size_t at : {size_t{0}, size / 2, size - 1}) to[at] = cell[at];
  }
}

std::shared_ptr<arrow::Array> text_column(const arrow::csv::BlockParser& parser, int column) {
  std::vector<int32_t> offsets(parser.num_rows() + 1);
  size_t row = 0;
  for_each_cell(parser, column, [&](std::string_view cell) {
    offsets[row + 1] = offsets[row] + static_cast<int32_t>(cell.size());
    ++row;
  });
  const std::shared_ptr<arrow::Buffer> text = check(arrow::AllocateBuffer(std::max(offsets.back(), 1)));
  char* next = text->mutable_data_as<char>();
  for_each_cell(parser, column,
                [&](std::string_view cell) { copy_cell(cell, std::exchange(next, next + cell.size())); });
  return std::make_shared<arrow::StringArray>(parser.num_rows(), arrow::Buffer::FromVector(std::move(offsets)), text);
}

class CsvReader final : public Reader {
 public:
  CsvReader(TableFile file, const Piece& piece, Projection projection)
      : file_(std::move(file)),
        indices_(std::move(projection.indices)),
        is_last_(piece.end == file_.size),
        scanner_(file_, file_.text.delimiter, piece.begin, piece.end, piece.first_line) {
    arrow::FieldVector fields;
    for (std::string& name : projection.names) fields.push_back(arrow::field(std::move(name), arrow::utf8()));
    schema_ = arrow::schema(std::move(fields));
    // A file that is one piece is read from its very start.
    while (scanner_.line() < file_.text.data_line && scanner_.skip_line()) {
    }
  }

  std::optional<Chunk> next() override {
    for (Chunk chunk{.file = file_.name, .has_semicolons = file_.text.delimiter == ';'};
         collect_records(chunk.lines);) {
      parse(chunk);
      if (chunk.rows() > 0) return chunk;
    }
    return std::nullopt;
  }

  Irregularities irregularities() const override { return irregularities_; }

 private:
  void parse(Chunk& chunk) {
    const auto rows = static_cast<int32_t>(chunk.lines.size());
    std::optional<std::pair<int64_t, int64_t>> ragged;
    arrow::csv::ParseOptions options = parse_options(file_.text.delimiter);
    options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
      if (!file_.skips_bad_rows) {
        ragged.emplace(row.number - 1, row.actual_columns);
        return arrow::csv::InvalidRowResult::Error;
      }
      irregularities_.bad_rows.push_back(fmt::format("{}: the row has {}, and not {}: {:?}",
                                                     chunk.place(row.number - 1), counted(row.actual_columns, "cell"),
                                                     file_.text.width, row.text));
      chunk.lines[row.number - 1] = 0;
      return arrow::csv::InvalidRowResult::Skip;
    };
    arrow::csv::BlockParser parser(options, static_cast<int32_t>(file_.text.width), 1, rows);
    uint32_t parsed = 0;
    const arrow::Status status = parser.Parse(text_, &parsed);
    if (ragged) fail_ragged(chunk, ragged->first, ragged->second);
    check(status);
    std::erase(chunk.lines, 0);
    BIVY_CHECK(parser.num_rows() == std::ssize(chunk.lines) && parsed == text_.size());
    check_spare_cells(parser, chunk);

    arrow::ArrayVector columns;
    for (const int index : indices_) columns.push_back(text_column(parser, index));
    chunk.batch = arrow::RecordBatch::Make(schema_, parser.num_rows(), std::move(columns));
  }

  /// The first cell in lower case, if that is a word for a total. Otherwise empty.
  std::string total_in(std::string_view record) const {
    constexpr std::array<std::string_view, 3> kWords = {"total", "totals", "grand total"};
    std::string_view first = trimmed(record.substr(0, record.find(file_.text.delimiter)));
    if (first.starts_with('"') && first.size() > 1) first = first.substr(1, first.size() - 2);
    if (first.ends_with(':')) first.remove_suffix(1);
    const auto matches = [&](std::string_view word) { return first.size() == word.size() && folded(first) == word; };
    return std::ranges::any_of(kWords, matches) ? folded(first) : "";
  }

  /// A total, or words that stand alone where the table has several columns.
  bool could_be_footer(std::string_view record) const {
    const TextLayout& layout = file_.text;
    const size_t end = std::min(record.find(layout.delimiter), record.size());
    // Where every other line is blank, one more says nothing.
    const bool is_set_apart = !held_.empty() || (follows_blank_ && record_follows_record_);
    if (layout.width == 1) return false;
    if (const std::string total = total_in(record); !total.empty()) {
      if (follows_blank_ && is_set_apart) return true;
      // Right under the rows it may be a value, and then it must get its prediction.
      if (layout.keep_empty_rows && held_.empty()) return false;
      return held_.empty() ? !rows_have_totals_ : total != total_in(held_.back().first);
    }
    if (end < record.size() && !is_set_apart) return false;
    const std::string first = folded(trimmed(record.substr(0, end)));
    const bool stands_alone = end == record.size() || (is_set_apart && is_blank(record.substr(end), layout.delimiter));
    return stands_alone && (first.starts_with('#') ||
                            (first.find(' ') != std::string::npos &&
                             std::ranges::any_of(first, [](unsigned char c) { return std::isalpha(c) != 0; })));
  }

  bool is_skipped_as_blank(std::string_view record) const {
    const TextLayout& layout = file_.text;
    if (!is_blank(record, layout.delimiter)) return false;
    const int64_t cells = std::ranges::count(record, layout.delimiter) + 1;
    return !layout.keep_empty_rows || cells == 1 || cells != layout.width;
  }

  /// Fills `text_` with the next rows, one for each line number. False if there are none.
  bool collect_records(std::vector<int64_t>& lines) {
    text_.clear();
    const auto add = [&](std::string_view text, int64_t line) {
      text_.append(text).push_back('\n');
      lines.push_back(line);
      rows_have_totals_ = rows_have_totals_ || (is_last_ && !total_in(text).empty());
    };
    while (std::ssize(text_) < kChunkBytes && std::ssize(lines) < kMostChunkRows) {
      const std::optional<Record> record = scanner_.next();
      if (!record) {
        if (irregularities_.footer.empty() && !held_.empty()) irregularities_.footer = held_[0].first;
        irregularities_.footer_lines += std::ssize(std::exchange(held_, {}));
        break;
      }
      if (is_skipped_as_blank(record->text)) {
        ++irregularities_.blank_rows;
        follows_blank_ = true;
      } else if (file_.text.width > 1 && record->text == file_.text.header) {
        ++irregularities_.repeated_headers;
      } else if (is_last_ && held_.size() < kMostFooterLines && record->line > file_.text.data_line &&
                 could_be_footer(record->text)) {
        held_.emplace_back(record->text, record->line);
      } else {
        for (const auto& [text, line] : held_) add(text, line);
        held_.clear();
        record_follows_record_ = !std::exchange(follows_blank_, false);
        irregularities_.windows_1252_rows += record->was_windows_1252 ? 1 : 0;
        add(record->text, record->line);
      }
    }
    return !lines.empty();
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
  bool is_last_;
  std::shared_ptr<arrow::Schema> schema_;
  RecordScanner scanner_;
  std::string text_;
  /// Records that are a footer if nothing else follows, with their lines.
  std::vector<std::pair<std::string, int64_t>> held_;
  bool follows_blank_ = false;
  /// "Total" is then one of the first column's values.
  bool rows_have_totals_ = false;
  /// Of the last row.
  bool record_follows_record_ = false;
  Irregularities irregularities_;
};

}  // namespace

std::vector<Piece> csv_pieces(const TableFile& file, int64_t piece_bytes) {
  const TextLayout& text = file.text;
  std::optional<RecordScanner> scanner;
  return pieces_of_records(file, piece_bytes, {text.data_offset, text.data_line}, [&] {
    if (!scanner) scanner.emplace(file, text.delimiter, text.data_offset, file.size, text.data_line);
    return scanner->next() ? std::optional(RecordPlace{scanner->offset(), scanner->line()}) : std::nullopt;
  });
}

std::unique_ptr<Reader> read_csv(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<CsvReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
