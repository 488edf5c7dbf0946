// A table as JSON: whole, for the workers, and as a fingerprint, for checkpoints.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "data/storage/storage.h"
#include "data/table/table.h"
#include "data/table/table_file.h"

namespace bivy::data {
namespace {

constexpr int kFingerprintVersion = 1;

struct FileMark {
  std::string path;
  int64_t size = 0;
  std::string version;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileMark, path, size, version)

std::vector<FileMark> marks_of(const TableContents& table) {
  std::vector<FileMark> marks;
  marks.reserve(table.files.size());
  for (const TableFile& file : table.files) {
    const std::string& path = file.absolute_path;
    marks.push_back(
        {is_local(path) ? std::filesystem::path(path).lexically_normal().string() : path, file.size, file.version});
  }
  return marks;
}

std::vector<FileMark> marks_in(std::string_view fingerprint) {
  try {
    const Json json = Json::parse(fingerprint);
    if (json.at("format_version") != kFingerprintVersion) {
      throw InputError("the checkpoint's record of its data is from a newer Bivy. Resume with that release.");
    }
    return json.at("files");
  } catch (const Json::exception&) {
    throw InputError("the checkpoint's record of its data is damaged. Start the run again with --overwrite.");
  }
}

std::string first_difference(const std::vector<FileMark>& before, const std::vector<FileMark>& now) {
  std::map<std::string, const FileMark*> unmatched;
  for (const FileMark& mark : before) unmatched[mark.path] = &mark;
  const auto earlier = unmatched;
  for (const FileMark& mark : now) {
    if (!earlier.contains(mark.path)) return fmt::format("{} is new", mark.path);
    const FileMark& old = *earlier.at(mark.path);
    if (old.size != mark.size) {
      return fmt::format("{} has changed: it had {} and now has {}", mark.path, counted(old.size, "byte"),
                         with_commas(mark.size));
    }
    unmatched.erase(mark.path);
  }
  if (!unmatched.empty()) return fmt::format("{} is no longer among the files", unmatched.begin()->first);
  for (const FileMark& mark : now) {
    if (earlier.at(mark.path)->version != mark.version)
      return fmt::format("{} has changed: it was rewritten", mark.path);
  }
  return "the files are given in another order";
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Piece, file, begin, end, first_line, bytes, followers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Numbering, first_index, length)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextLayout, encoding, delimiter, has_backslashes, width, header, header_line,
                                   header_looks_like_data, keep_empty_rows, data_offset, data_line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableFile, name, absolute_path, copy, size, modified, version, format, records,
                                   columns, partitions, lists, fields, deleted_rows, structs, least_index,
                                   greatest_index, numbering, categoricals, skips_bad_rows, has_rows, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableContents, files, pieces, columns, notes)

std::string Table::serialize() const { return Json(*contents_).dump(); }

Table Table::deserialize(std::string_view text) {
  return Table(std::make_shared<TableContents>(Json::parse(text).get<TableContents>()));
}

std::string Table::fingerprint() const {
  return Json{{"format_version", kFingerprintVersion}, {"files", marks_of(*contents_)}}.dump();
}

std::string Table::changes_since(std::string_view fingerprint) const {
  const std::vector<FileMark> before = marks_in(fingerprint);
  const std::vector<FileMark> now = marks_of(*contents_);
  // Files that have only moved are the same data.
  const auto same = [](const FileMark& a, const FileMark& b) { return a.size == b.size && a.version == b.version; };
  return std::ranges::equal(before, now, same) ? "" : first_difference(before, now);
}

}  // namespace bivy::data
