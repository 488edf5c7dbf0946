#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/encoding.h"
#include "data/table/table.h"

// What opening a table learns about its files.
namespace bivy::data {

inline constexpr int64_t kMostColumns = 100'000;

/// How a file is stored. The first three are streams of bytes.
enum class Format : uint8_t { Text, Gzip, Zstd, Parquet, Arrow, Npy, Npz, Image, Orc };
/// What a stream of bytes holds.
enum class Records : uint8_t { Csv, JsonLines, Examples, Libsvm };

struct TextLayout {
  /// An iconv name in capitals. While the file is being opened it may be empty, for UTF-8 as far as has been read.
  std::string encoding;
  char delimiter = ',';
  /// A quote inside a quoted cell is written \", as by Spark and R.
  bool has_backslashes = false;
  /// The cells in every row. Those beyond the file's columns must be empty.
  int64_t width = 0;
  /// The header as written, to know it when it comes again.
  std::string header;
  /// Where the header is, or 0 if there is none.
  int64_t header_line = 0;
  bool header_looks_like_data = false;
  /// See ReadOptions.
  bool keep_empty_rows = false;
  /// Where the rows begin, in the text once it is decompressed and transcoded.
  int64_t data_offset = 0;
  int64_t data_line = 1;
};

struct TableFile {
  /// As the user wrote it, for messages.
  std::string name;
  std::string absolute_path;
  /// Of a remote file, a copy on this machine. Empty if there is none.
  std::string copy;
  int64_t size = 0;
  int64_t modified = 0;
  /// A hash of the contents, or the time of the last change.
  std::string version;
  Format format = Format::Text;
  Records records = Records::Csv;
  /// In the file's order. A column whose name is empty is ignored.
  std::vector<std::string> columns;
  /// The values of the last columns, which come from the names of its folders or from a lake table's log.
  std::vector<std::string> partitions;
  /// Of Examples, the columns that hold lists. Of JSON Lines, the keys that hold lists of objects, and are no columns.
  std::vector<std::string> lists;
  /// Of Parquet, Arrow and ORC, where each column is: a field's position, and then positions within its structs.
  std::vector<std::vector<int>> fields;
  /// Beside each of those, the number that the schema gives the field, or -1. Only opening needs them.
  std::vector<int> field_ids;
  /// Of a lake table's file, the positions from 0 of the rows that no longer count, in order.
  std::vector<int64_t> deleted_rows;
  /// The structs whose members are columns. They can be asked for, but are not among the table's columns.
  std::set<std::string> structs;
  /// Of libsvm, the least and the greatest index in the file, and how the table's indices are read.
  int64_t least_index = INT64_MAX;
  int64_t greatest_index = -1;
  Numbering numbering;
  /// The columns that its schema declares as dictionaries.
  std::set<std::string> categoricals;
  /// See ReadOptions.
  bool skips_bad_rows = false;
  bool has_rows = false;
  TextLayout text;

  const std::string& path_to_read() const { return copy.empty() ? absolute_path : copy; }
  /// Refuses one that has gone, or has been written to since it was listed. A copy cannot have been.
  void check_unchanged() const;

  bool is_stream() const { return format <= Format::Zstd; }
  bool has_types() const { return !is_stream() || records != Records::Csv; }
  bool is_transcoded() const { return !text.encoding.empty() && text.encoding != kUtf8; }
  /// Whether reading can start in the middle of the text.
  bool is_seekable() const { return format == Format::Text && (!is_transcoded() || is_single_byte(text.encoding)); }
  /// Whether a record leaves out the columns for which it has no value.
  bool is_keyed() const { return records == Records::JsonLines || records == Records::Examples; }

  /// How many times the usual size its chunks and pieces are. Each costs something for every column, so a wide table
  /// needs larger ones if its cost is to follow its cells.
  int64_t size_factor() const { return std::clamp<int64_t>(std::ssize(columns) / 500, 1, 16); }

  std::vector<std::string> named_columns() const;
  /// Refuses a name that is used twice.
  void check_columns() const;
  /// A sentence to append to a complaint about the columns, or nothing.
  std::string header_advice() const;
};

/// Finds a file's columns by name. A name matches exactly or, if only one does, ignoring case.
class ColumnIndex {
 public:
  explicit ColumnIndex(const TableFile& file);

  std::optional<int> find(std::string_view name) const;
  /// Throws if there is none. `role` says what the column was wanted for.
  int at(std::string_view name, std::string_view role = {}) const;

 private:
  const TableFile* file_;
  std::multimap<std::string, int> by_folded_name_;
};

/// The columns that a reader delivers: where each is in the file, and the name it was asked for by.
struct Projection {
  std::vector<int> indices;
  std::vector<std::string> names;
};

class FooterCache;
std::shared_ptr<FooterCache> make_footer_cache();

struct TableContents {
  std::vector<TableFile> files;
  std::vector<Piece> pieces;
  std::vector<std::string> columns;
  std::vector<std::string> notes;
  /// Of this process alone.
  std::shared_ptr<FooterCache> footers = make_footer_cache();

  /// The file whose columns are the table's.
  const TableFile& leader() const;
};

void check_column_count(int64_t count, std::string_view place);

/// With ASCII letters in lower case.
std::string folded(std::string_view text);

}  // namespace bivy::data
