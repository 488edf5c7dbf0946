#include "data/csv_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/csv_sample.h"

namespace bivy::data {
namespace {

using Rows = std::span<const SampleRow>;

constexpr size_t kMostTitles = 30;

/// A number, a date or a time, in any spelling that has no words.
bool is_figure(std::string_view cell) {
  return cell.find_first_of("0123456789") != std::string_view::npos &&
         cell.find_first_not_of("0123456789+-.,eE:/%$ ") == std::string_view::npos;
}

/// Text that could not stand in a column of figures, even for a missing one.
bool is_words(std::string_view cell) {
  constexpr std::array kNoValue = {"na",  "n/a", "#n/a", "<na>", "nan",      "null",    "none",
                                   "nil", "\\n", "inf",  "-inf", "infinity", "missing", "unknown"};
  const bool has_letter = std::ranges::any_of(cell, [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; });
  return has_letter && !is_figure(cell) && std::ranges::count(kNoValue, folded(cell)) == 0;
}

bool holds_figures(Rows rows, int64_t column) {
  int64_t figures = 0;
  for (const SampleRow& row : rows) {
    if (column >= row.used) continue;
    if (is_words(row.cells[column])) return false;
    figures += is_figure(row.cells[column]) ? 1 : 0;
  }
  return figures > 0;
}

/// Whether the first of the rows has words over every column that the others use, bar an index.
bool could_be_header(Rows rows, int64_t width) {
  const SampleRow& row = rows[0];
  if (row.width != width || row.used == 0) return false;
  const int64_t first = row.cells[0].empty() ? 1 : 0;
  return std::all_of(row.cells.begin() + first, row.cells.begin() + row.used, is_words) &&
         std::ranges::none_of(rows,
                              [&](const SampleRow& other) { return other.width == width && other.used > row.used; });
}

bool heads_figures(Rows rows, int64_t width) {
  if (!could_be_header(rows, width)) return false;
  for (int64_t column = 0; column < rows[0].used; ++column) {
    if (!rows[0].cells[column].empty() && holds_figures(rows.subspan(1), column)) return true;
  }
  return false;
}

/// The first row that passes `test` and has nothing shaped like itself above it.
template <typename Test>
std::optional<size_t> find_header(Rows rows, const Test& test) {
  for (size_t i = 0; i < std::min(rows.size(), kMostTitles); ++i) {
    if (std::ranges::count(rows.first(i), rows[i].used, &SampleRow::used) == 0 && test(rows.subspan(i))) return i;
  }
  return std::nullopt;
}

/// How many rows at the top are comments, or have a single cell where the table has several.
size_t count_lone_rows(Rows rows, int64_t width) {
  const auto is_lone = [&](const SampleRow& row) {
    return (row.filled == 1 && row.used < width) || (row.text.starts_with('#') && row.width != width);
  };
  const auto count = static_cast<size_t>(std::ranges::find_if_not(rows, is_lone) - rows.begin());
  return count < std::min(rows.size(), kMostTitles) ? count : 0;
}

size_t find_unknown_header(Rows rows, int64_t width) {
  const auto stands_out = [&](Rows from) {
    return heads_figures(from, width) || (from[0].follows_blank && could_be_header(from, width));
  };
  return width == 1 ? 0 : find_header(rows, stands_out).value_or(count_lone_rows(rows, width));
}

/// The header among rows whose column names are known. A header that must be there needs only one of them.
std::optional<size_t> find_known_header(Rows rows, int64_t width, const ReadOptions& options) {
  std::set<std::string> known;
  for (const std::string& name : options.column_names) known.insert(folded(trimmed(name)));
  const int64_t needed = std::ssize(known) - (options.optional_column.empty() ? 0 : 1);
  const auto matches = [&](const SampleRow& row) {
    std::set<std::string> found;
    for (const std::string& cell : row.cells) {
      if (known.contains(folded(cell))) found.insert(folded(cell));
    }
    return std::ssize(found);
  };
  const std::optional<size_t> header = find_header(
      rows, [&](Rows from) { return matches(from[0]) * 2 > std::min(needed, std::max(from[0].filled, width)); });
  if (header || !options.header_required) return header;

  const size_t likely = find_unknown_header(rows, width);
  return matches(rows[likely]) > 0 ? std::optional(likely) : std::nullopt;
}

/// With no header to mark where the table starts, a lone cell is a title only if it cannot be a row cut short.
size_t count_titles_above_data(Rows rows, int64_t width) {
  const size_t lone = count_lone_rows(rows, width);
  const bool set_apart = rows[lone].follows_blank || holds_figures(rows.subspan(lone), 0);
  const auto is_title = [&](const SampleRow& row) {
    const bool marked = row.width != width && (row.text.starts_with('#') || row.text.starts_with('|'));
    return marked || (set_apart && row.used > 0 && is_words(row.cells[row.used - 1]));
  };
  return std::ranges::find_if_not(rows.first(lone), is_title) - rows.begin();
}

/// Whether the rows of that width have nothing beyond `columns` cells.
bool is_empty_beyond(Rows rows, int64_t width, int64_t columns) {
  return std::ranges::none_of(rows, [&](const SampleRow& row) { return row.width == width && row.used > columns; });
}

void lay_out_with_header(TableFile& file, Rows rows) {
  const SampleRow& header = rows[0];
  const Rows data = rows.subspan(1);
  // Either the header or all the rows may end in spare delimiters.
  const int64_t width = usual_width(data, header.width);
  const bool fits = width >= header.used && is_empty_beyond(data, width, header.width) &&
                    std::ranges::count(data, width, &SampleRow::width) * 2 > std::ssize(data);
  file.text.width = fits ? width : header.width;
  file.columns = header.cells;
  file.columns.resize(std::min(header.width, file.text.width));
  file.has_rows = !data.empty();
  file.text.header = header.text;
  file.text.header_line = header.start.line;
  file.text.header_looks_like_data = std::ranges::any_of(header.cells, is_figure);
  file.text.data_offset = header.end.offset;
  file.text.data_line = header.end.line;
}

void lay_out_without_header(TableFile& file, Rows rows, const ReadOptions& options) {
  const std::vector<std::string>& names = options.column_names;
  const int64_t line = rows[0].start.line;
  if (options.header_required) {
    throw InputError(
        "{}, line {}: {} is not a header that names the model's columns, and the model was trained with "
        "one. Add a first line that names {}.",
        file.name, line, quote(rows[0].text), quote_list(names));
  }
  const int64_t width = names.size() == 1 ? rows[0].width : usual_width(rows, std::ssize(names));
  if (!options.skip_lines && heads_figures(rows, width)) {
    throw InputError(
        "{}, line {}: {} looks like a header, but its names are not those of --column-names. Pass --set "
        "csv.skip_lines={} to skip it, or csv.skip_lines={} if it is data.",
        file.name, line, quote(rows[0].text), line, line - 1);
  }
  file.columns = names;
  if (width + 1 == std::ssize(names)) std::erase(file.columns, options.optional_column);
  if (width < std::ssize(file.columns) || !is_empty_beyond(rows, width, std::ssize(file.columns))) {
    const auto example = std::ranges::find(rows, width, &SampleRow::width);
    throw InputError("{}, line {}: the rows have {}, but --column-names gave {}: {}. Give one name for each column.",
                     file.name, example->start.line, counted(width, "cell"), counted(std::ssize(names), "name"),
                     quote_list(names));
  }
  file.has_rows = true;
  file.text.width = width;
  file.text.header = fmt::to_string(fmt::join(file.columns, std::string(1, file.text.delimiter)));
  file.text.data_offset = rows[0].start.offset;
  file.text.data_line = line;
}

/// The layout was found among the rows that hold something, but empty ones may come first, or be all there is.
void take_in_empty_rows(TableFile& file, Rows empty_rows, bool has_titles) {
  TextLayout& text = file.text;
  // One that parts titles from the table is no row.
  const int64_t top = text.header_line > 0 || has_titles ? text.data_line : 1;
  const auto first = std::ranges::find_if(
      empty_rows, [&](const SampleRow& row) { return row.width == text.width && row.start.line >= top; });
  if (first == empty_rows.end()) return;
  file.has_rows = true;
  text.data_offset = std::min(text.data_offset, first->start.offset);
  text.data_line = std::min(text.data_line, first->start.line);
}

void add_notes(const TableFile& file, Rows titles, const SampleRow& first, std::vector<std::string>& notes) {
  if (const int64_t above = std::min(first.start.line, file.text.data_line) - 1; above > 0) {
    notes.push_back(fmt::format("{}: skipped {} above the table{}.", file.name, counted(above, "line"),
                                titles.empty() ? "" : ", starting with " + quote(titles[0].text)));
  }
  if (const int64_t unnamed = file.text.width - std::ssize(file.named_columns()); unnamed > 0) {
    notes.push_back(fmt::format("{}: ignored {} without a name.", file.name, counted(unnamed, "column")));
  }
  if (file.text.header_line > 0 && std::ranges::count_if(first.cells, is_figure) * 2 > first.filled) {
    notes.push_back(fmt::format("{}: the header is mostly numbers.{}", file.name, file.header_advice()));
  }
}

}  // namespace

void detect_layout(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  const Sample sample = sample_text(file, options);
  file.text.delimiter = sample.delimiter;
  file.text.keep_empty_rows = options.keep_empty_rows;
  const Rows rows = sample.rows;
  const Rows empty_rows = options.keep_empty_rows ? sample.empty_rows : Rows();
  if (rows.empty()) {
    if (!empty_rows.empty() && !options.column_names.empty()) lay_out_without_header(file, empty_rows, options);
    return;
  }
  // Commas in a few cells of a single column are ragged rows, and not the table's width.
  const int64_t width = sample.is_table() ? usual_width(rows) : rows[0].width;
  for (const SampleRow& row : rows)
    check_column_count(row.width, fmt::format("{}, line {}", file.name, row.start.line));

  const Rows searched = options.skip_lines ? rows.first(1) : rows;
  const std::optional<size_t> header =
      options.column_names.empty() ? find_unknown_header(searched, width) : find_known_header(searched, width, options);
  const size_t first = header ? *header : count_titles_above_data(searched, width);
  if (header) {
    lay_out_with_header(file, rows.subspan(first));
  } else {
    lay_out_without_header(file, rows.subspan(first), options);
  }
  take_in_empty_rows(file, empty_rows, first > 0);
  add_notes(file, rows.first(first), rows[first], notes);
}

}  // namespace bivy::data
