#include "data/table/table_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "data/storage/storage.h"

namespace bivy::data {

std::string folded(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

ColumnIndex::ColumnIndex(const TableFile& file) : file_(&file) {
  for (int i = 0; i < std::ssize(file.columns); ++i) {
    if (!file.columns[i].empty()) by_folded_name_.emplace(folded(file.columns[i]), i);
  }
}

std::optional<int> ColumnIndex::find(std::string_view name) const {
  const auto [first, last] = by_folded_name_.equal_range(folded(name));
  if (std::distance(first, last) == 1) return first->second;
  for (auto match = first; match != last; ++match) {
    if (file_->columns[match->second] == name) return match->second;
  }
  return std::nullopt;
}

int ColumnIndex::at(std::string_view name, std::string_view role) const {
  if (const std::optional<int> index = find(name)) return *index;
  const std::vector<std::string> names = file_->named_columns();
  throw InputError("{} has no column {}{}{}.{} Its columns are {}.{}", file_->name, quote(name),
                   role.empty() ? "" : " for ", role, did_you_mean(name, names), quote_list(names, 20),
                   file_->header_advice());
}

void TableFile::check_unchanged() const {
  if (!copy.empty()) return;
  const FileInfo now = file_info(absolute_path);
  if (now.kind != FileKind::File) {
    throw InputError("{} has gone, or is not on this machine. Keep the data where every worker can read it.",
                     absolute_path);
  }
  constexpr int64_t kSecond = 1'000'000'000;
  // S3 lists a time in milliseconds, and gives it in seconds when it is asked about one file.
  const int64_t tolerance = now.modified % kSecond == 0 ? kSecond - 1 : 0;
  if (now.size != size || std::abs(now.modified - modified) > tolerance) {
    throw InputError("{} has changed since the job opened it. Start again once it is fully written.", name);
  }
}

std::vector<std::string> TableFile::named_columns() const {
  std::vector<std::string> names;
  std::ranges::copy_if(columns, std::back_inserter(names),
                       [&](const std::string& column) { return !column.empty() && !structs.contains(column); });
  return names;
}

void TableFile::check_columns() const {
  const std::string place = text.header_line > 0 ? fmt::format("{}, line {}", name, text.header_line) : name;
  std::map<std::string_view, size_t> seen;
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto [earlier, is_new] = seen.emplace(columns[i], i);
    if (is_new || columns[i].empty()) continue;
    throw InputError("{}: columns {} and {} are both named {}. Rename one of them.{}", place, earlier->second + 1,
                     i + 1, quote(columns[i]), header_advice());
  }
}

std::string TableFile::header_advice() const {
  if (!text.header_looks_like_data) return "";
  return fmt::format(" Line {} looks like data: if the file has no header, name its columns with --column-names a,b,c.",
                     text.header_line);
}

const TableFile& TableContents::leader() const {
  return *std::ranges::max_element(
      files, {}, [](const TableFile& file) { return std::pair(file.has_rows, !file.columns.empty()); });
}

void check_column_count(int64_t count, std::string_view place) {
  if (count <= kMostColumns) return;
  throw InputError("{}: {} columns are more than the limit of {}. Store long vectors as a list column in Parquet.",
                   place, with_commas(count), with_commas(kMostColumns));
}

}  // namespace bivy::data
