#include "data/chunk.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/text.h"

namespace bivy::data {

int64_t Chunk::rows() const { return batch ? batch->num_rows() : 0; }

Chunk Chunk::slice(int64_t first, int64_t count) const {
  Chunk part{batch->Slice(first, count), file, first_row + first, {}, {}, has_semicolons};
  if (!lines.empty()) part.lines.assign(lines.begin() + first, lines.begin() + first + count);
  if (!files.empty()) part.files.assign(files.begin() + first, files.begin() + first + count);
  return part;
}

std::string Chunk::place(int64_t row) const {
  if (!files.empty()) return files.at(row);
  if (lines.empty()) return fmt::format("{}, row {}", file, first_row + row);
  return fmt::format("{}, line {}", file, lines.at(row));
}

Irregularities& Irregularities::operator+=(const Irregularities& other) {
  blank_rows += other.blank_rows;
  repeated_headers += other.repeated_headers;
  windows_1252_rows += other.windows_1252_rows;
  footer_lines += other.footer_lines;
  if (footer.empty()) footer = other.footer;
  rows_with_late_keys += other.rows_with_late_keys;
  if (late_key.empty()) late_key = other.late_key;
  bad_rows.insert(bad_rows.end(), other.bad_rows.begin(), other.bad_rows.end());
  return *this;
}

std::vector<std::string> Irregularities::notes() const {
  std::vector<std::string> notes;
  if (blank_rows > 0) notes.push_back(fmt::format("Skipped {}.", counted(blank_rows, "blank row")));
  if (repeated_headers > 0) notes.push_back(fmt::format("Skipped {}.", counted(repeated_headers, "repeated header")));
  if (footer_lines > 0)
    notes.push_back(
        fmt::format("Skipped {} below the table, such as {}.", counted(footer_lines, "line"), quote(footer)));
  if (rows_with_late_keys > 0) {
    notes.push_back(fmt::format("Ignored keys such as {} in {}, since a file's first records decide its columns.",
                                quote(late_key), counted(rows_with_late_keys, "row")));
  }
  if (windows_1252_rows > 0) {
    notes.push_back(
        fmt::format("Read {} as Windows-1252, not UTF-8. For another encoding, pass --set csv.encoding=NAME.",
                    counted(windows_1252_rows, "row")));
  }
  return notes;
}

}  // namespace bivy::data
