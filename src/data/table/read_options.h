#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::data {

inline constexpr std::string_view kLibsvmVector = "features";

/// How libsvm's indices become positions in a vector, which its files do not say.
struct Numbering {
  /// 0 or 1.
  int64_t first_index = 1;
  int64_t length = 0;
};

/// A Delta or an Iceberg table.
struct LakeTable {
  /// "Delta" or "Iceberg".
  std::string format;
  /// Absolute: the table's folder and, for Iceberg, the file of its metadata.
  std::string folder;
  std::string metadata;
  /// Delta's number, or the id of Iceberg's snapshot. Without it, the current one.
  std::optional<int64_t> version;
};

/// How to read text files. What is left empty is worked out from each file.
struct ReadOptions {
  enum class Content : uint8_t {
    Columns,
    Lines,   ///< text without columns: see data/table/words.h
    Opaque,  ///< each file is one piece, for the caller to make sense of
  };

  Content content = Content::Columns;

  /// csv.delimiter: one character, or "tab".
  std::string delimiter;
  /// csv.encoding: any name that iconv knows.
  std::string encoding;
  /// csv.skip_lines: exactly this many lines stand above the header, or above the data when there is no header.
  std::optional<int64_t> skip_lines;

  /// The columns of files that have no header. A file whose header holds most of these names is read by its header.
  std::vector<std::string> column_names;
  /// One of `column_names` that a file without a header may lack: the label, when predicting.
  std::string optional_column;
  /// `column_names` are those of the header that a model was trained with, so a file without one is refused.
  bool header_required = false;

  /// The columns of a model, or of its training table. A folder such as shop=a then gives one, though it is the only
  /// one.
  std::vector<std::string> wanted_columns;
  /// Those that were often missing in training, so that a file of records may well lack their keys.
  std::vector<std::string> sparse_keys;

  /// libsvm.first_index.
  std::optional<int64_t> first_index;
  /// That of the libsvm files that a model was trained on.
  std::optional<Numbering> numbering;
  /// Of the vector that a model takes, if it was not trained on such files.
  std::optional<int64_t> vector_length;

  /// Text is JSON Lines however it begins, and has the keys in `column_names` though it may show none of them.
  bool is_stream = false;

  /// A row whose cells are all there, and all empty, is a row. Otherwise it is skipped, as a blank line always is.
  bool keep_empty_rows = false;

  /// A line that is not a row of the table is passed over, and told of in the reader's irregularities.
  bool skips_bad_rows = false;

  /// table.filter and table.version.
  std::vector<std::string> filter;
  std::optional<int64_t> version;
  /// Gives what launch/lake.py says of a table. Without it, lake tables are refused.
  std::function<std::string(const LakeTable&)> resolve_lake;

  /// A local folder, or empty. The remote files that opening must read through are first copied there, if it has room.
  /// Whoever reads the table must then be on this machine.
  std::string copies;

  /// The size at which files are cut into pieces.
  int64_t piece_bytes = int64_t{4} << 20;
};

}  // namespace bivy::data
