// Opens each of a table's files, and brings them to one set of columns.

#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "data/storage/arrow_status.h"
#include "data/table/csv/csv_file.h"
#include "data/table/csv/csv_records.h"
#include "data/table/csv/csv_sample.h"
#include "data/table/file_copies.h"
#include "data/table/file_format.h"
#include "data/table/formats/formats.h"
#include "data/table/formats/parquet_reader.h"
#include "data/table/listing.h"
#include "data/table/table.h"
#include "data/table/table_file.h"
#include "data/table/text_stream.h"

namespace bivy::data {
namespace {

/// A table up to this size is known by its contents, so that copying or touching its files changes nothing.
constexpr int64_t kMostHashedBytes = int64_t{256} << 20;
constexpr int64_t kBytesPerGrowth = int64_t{64} << 20;
/// From here on there are pieces enough for many workers, even if they are twice as large again.
constexpr int64_t kLargeTableBytes = int64_t{3} << 29;
constexpr size_t kMostNotes = 10;

void check_utf8(std::string_view text, std::string_view what) {
  if (!is_utf8(text)) throw InputError("the {} {} is not UTF-8. Rename it.", what, quote(text));
}

ReadOptions checked(ReadOptions options) {
  BIVY_CHECK(options.piece_bytes > 0);
  if (!options.delimiter.empty()) checked_delimiter(options.delimiter);
  options.encoding = checked_encoding(options.encoding);
  if (options.skip_lines.value_or(0) < 0) throw InputError("csv.skip_lines is negative. Give a number of lines.");
  std::set<std::string_view> seen;
  for (const std::string& name : options.column_names) {
    check_utf8(name, "column name");
    if (name.empty()) throw InputError("--column-names has an empty name. Give every column a name.");
    if (!seen.insert(name).second) throw InputError("--column-names has {} twice. Rename one of them.", quote(name));
  }
  return options;
}

std::string hash_of(const std::string& path, int64_t size) {
  const auto file = open_file(path);
  std::string block(std::min(size, int64_t{1} << 20), '\0');
  uint64_t hash = 0;
  while (const int64_t got = check(file->Read(std::ssize(block), block.data()), "read", path)) {
    hash = XXH3_64bits_withSeed(block.data(), got, hash);
  }
  return fmt::format("xxh3:{:016x}", hash);
}

std::vector<Piece> pieces_of_bytes(const TableFile& file, int64_t piece_bytes) {
  std::vector<Piece> pieces;
  for (int64_t begin = 0; begin < file.size || pieces.empty(); begin += piece_bytes) {
    const int64_t bytes = std::min(piece_bytes, file.size - begin);
    pieces.push_back({.begin = begin, .end = begin + bytes, .bytes = bytes});
  }
  return pieces;
}

std::vector<Piece> open_records(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  if (file.records == Records::JsonLines) return open_json_lines(file, options, notes);
  return file.records == Records::Libsvm ? open_libsvm(file, options) : open_csv(file, options, notes);
}

/// Opening reads text through, so UTF-8 needs no pass of its own to be known.
std::vector<Piece> open_text(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  try {
    std::vector<Piece> pieces = open_records(file, options, notes);
    if (file.text.encoding.empty()) file.text.encoding = kUtf8;
    return pieces;
  } catch (const NotUtf8&) {
    detect_encoding(file, notes);
    return open_records(file, options, notes);
  }
}

std::vector<Piece> open_pieces(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  using enum ReadOptions::Content;
  if (options.content != Opaque && file.format != Format::Image) detect_format(file, options);
  if (options.content != Columns) {
    const bool is_corpus = options.content == Lines && file.is_stream() && file.records == Records::Csv;
    if (is_corpus && file.text.encoding.empty()) detect_encoding(file, notes);
    file.has_rows = true;
    const bool is_cut = is_corpus && file.is_seekable() && !file.is_transcoded();
    return pieces_of_bytes(file, is_cut ? options.piece_bytes : file.size);
  }
  if (file.format == Format::Parquet) return open_parquet(file, options.piece_bytes, notes);
  if (file.format == Format::Arrow) return open_arrow(file, options, notes);
  if (file.format == Format::Orc) return open_orc(file, options, notes);
  if (file.format == Format::Npy || file.format == Format::Npz) return open_numpy(file, options);
  if (file.records == Records::Examples) return open_examples(file, options);
  if (file.format != Format::Image) return open_text(file, options, notes);
  file.has_rows = true;
  file.columns.assign(kImageColumns.begin(), kImageColumns.end());
  return {{.bytes = file.size}};
}

/// Neighbouring images share a piece.
void add_image(TableContents& table, const Piece& piece, int64_t piece_bytes) {
  constexpr int64_t kMostImages = 1024;
  Piece* const last = table.pieces.empty() ? nullptr : &table.pieces.back();
  if (last != nullptr && table.files[last->file].format == Format::Image && last->end == piece.file &&
      last->bytes < 4 * piece_bytes && last->end - last->begin < kMostImages) {
    ++last->end;
    last->bytes += piece.bytes;
  } else {
    table.pieces.push_back({piece.file, piece.file, piece.file + 1, 1, piece.bytes});
  }
}

TableFile unopened_file(const FileInfo& info, bool is_in_album, const ReadOptions& options) {
  TableFile file{.name = info.path,
                 .absolute_path = absolute_path(info.path),
                 .size = info.size,
                 .modified = info.modified,
                 .format = is_in_album ? Format::Image : Format::Text,
                 .skips_bad_rows = options.skips_bad_rows};
  check_utf8(file.absolute_path, "path");
  return file;
}

void open_files(TableContents& table, std::span<const ListedFile> listed, bool are_hashed, const ReadOptions& options) {
  copy_files_here(table.files, options.copies, [&](TableFile file) {
    if (!are_hashed) detect_format(file, options);
    return are_hashed || file.is_stream();
  });
  const int64_t count = std::ssize(table.files);
  std::vector<std::vector<Piece>> pieces(count);
  std::vector<std::vector<std::string>> notes(count);
  ThreadPool(static_cast<int>(std::min<int64_t>(usable_cores(), count))).run(count, [&](int64_t i) {
    TableFile& file = table.files[i];
    file.version = are_hashed ? hash_of(file.copy.empty() ? file.name : file.copy, file.size)
                              : fmt::format("mtime:{}", file.modified);
    pieces[i] = open_pieces(file, options, notes[i]);
    if (listed[i].lake) listed[i].lake->apply(*listed[i].entry, file);
    file.check_columns();
    if (!file.has_rows) notes[i].push_back(fmt::format("{} has no rows.", file.name));
  });
  for (int64_t i = 0; i < count; ++i) {
    table.notes.insert(table.notes.end(), notes[i].begin(), notes[i].end());
    for (Piece& piece : pieces[i]) {
      piece.file = i;
      if (table.files[i].format == Format::Image) {
        add_image(table, piece, options.piece_bytes);
      } else {
        table.pieces.push_back(piece);
      }
    }
  }
}

/// Every piece costs a profile of each column and files in the cache, however few rows it has. So a wide file's pieces
/// are made longer, and small files are read together as long as that leaves pieces enough to share out.
void join_pieces(TableContents& table, int64_t piece_bytes) {
  constexpr size_t kFewestPieces = 64;
  constexpr size_t kMostFiles = 64;
  const size_t most_files = std::min(table.pieces.size() / kFewestPieces, kMostFiles);
  std::vector<Piece> joined;
  const auto join_to_last = [&](const Piece& piece) {
    Piece& last = joined.back();
    const TableFile& file = table.files[piece.file];
    if (file.format == Format::Image || table.files[last.file].format == Format::Image) return false;
    const int64_t most_bytes = piece_bytes * file.size_factor();
    if (piece.file == last.file) {
      if (file.size_factor() == 1 || last.end != piece.begin || last.bytes >= most_bytes) return false;
      last.end = piece.end;
    } else {
      if (last.followers.size() + 1 >= most_files || last.bytes + piece.bytes > most_bytes) return false;
      last.followers.push_back(piece);
    }
    last.bytes += piece.bytes;
    return true;
  };
  for (const Piece& piece : table.pieces) {
    if (joined.empty() || !join_to_last(piece)) joined.push_back(piece);
  }
  table.pieces = std::move(joined);
}

/// Adds to a keyed file the columns of another that it lacks. One that shares none is no part of the same table.
void add_keys_of(const TableFile& other, TableFile& file) {
  const ColumnIndex own(file);
  const std::vector<std::string> theirs = other.named_columns();
  std::vector<std::string> absent = theirs;
  std::erase_if(absent, [&](const std::string& name) { return own.find(name).has_value(); });
  if (absent.size() == theirs.size() && !file.columns.empty()) return;
  std::erase_if(absent, [&](const std::string& name) { return std::ranges::count(file.lists, name) > 0; });
  file.columns.insert(file.columns.end(), absent.begin(), absent.end());
  check_column_count(std::ssize(file.columns), file.name);
}

/// Spark, among others, leaves out a key whose value is null, so a whole part may lack one.
void add_absent_keys(TableContents& table, const ReadOptions& options) {
  TableFile all = table.leader();
  if (std::ranges::all_of(table.files, [](const TableFile& file) { return file.is_keyed() || !file.has_rows; })) {
    for (const TableFile& file : table.files) {
      if (file.has_rows) add_keys_of(file, all);
    }
  }
  for (TableFile& file : table.files) {
    if (!file.is_keyed() || !file.has_rows) continue;
    add_keys_of(all, file);
    const ColumnIndex own(file);
    std::vector<std::string> absent = options.sparse_keys;
    std::erase_if(absent, [&](const std::string& name) { return own.find(name).has_value(); });
    file.columns.insert(file.columns.end(), absent.begin(), absent.end());
  }
}

/// A feature of tf.Example that has several values in one file is a list in all.
void share_lists(TableContents& table) {
  const auto has_examples = [](const TableFile& file) { return file.records == Records::Examples; };
  std::set<std::string> lists;
  for (const TableFile& file : table.files | std::views::filter(has_examples)) {
    lists.insert(file.lists.begin(), file.lists.end());
  }
  for (TableFile& file : table.files | std::views::filter(has_examples)) file.lists.assign(lists.begin(), lists.end());
}

void note_extra_columns(TableContents& table) {
  const TableFile& leader = table.leader();
  const ColumnIndex known(leader);
  for (const TableFile& file : table.files) {
    std::vector<std::string> extra = file.named_columns();
    std::erase_if(extra, [&](const std::string& name) { return known.find(name).has_value(); });
    if (file.has_rows && !extra.empty()) {
      table.notes.push_back(fmt::format("{}: ignored {}, which {} lacks.", file.name, quote_list(extra), leader.name));
    }
  }
}

}  // namespace

Table Table::open(std::span<const std::string> patterns, const ReadOptions& options) {
  ReadOptions valid_options = checked(options);
  const bool has_columns = options.content == ReadOptions::Content::Columns;
  auto table = std::make_shared<TableContents>();
  const std::vector<ListedFile> listed = list_files(patterns, options, table->notes);
  std::vector<std::string_view> pattern_of_file;
  int64_t bytes = 0;
  for (const ListedFile& file : listed) {
    bytes += file.info.size;
    table->files.push_back(unopened_file(file.info, file.is_in_album, options));
    pattern_of_file.push_back(file.pattern);
  }
  // Merging a piece's statistics, and its requests to remote storage, cost much the same whatever its size.
  valid_options.piece_bytes *= bytes >= kLargeTableBytes ? 8 : std::clamp<int64_t>(bytes / kBytesPerGrowth, 1, 4);

  open_files(*table, listed, bytes <= kMostHashedBytes, valid_options);
  if (has_columns) {
    add_absent_keys(*table, options);
    share_lists(*table);
    settle_numbering(*table, options);
    add_partitions(table->files, pattern_of_file, options);
    join_pieces(*table, valid_options.piece_bytes);
  }
  table->columns = table->leader().named_columns();
  if (table->leader().format == Format::Image) std::erase(table->columns, kImageColumns.back());
  note_extra_columns(*table);
  if (const int64_t more = std::ssize(table->notes) - int64_t{kMostNotes}; more > 1) {
    table->notes.resize(kMostNotes);
    table->notes.push_back(fmt::format("There are {} more notes like these.", with_commas(more)));
  }
  return Table(std::move(table));
}

}  // namespace bivy::data
