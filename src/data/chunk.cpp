#include "data/chunk.h"

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/text.h"

namespace bivy::data {

int64_t Chunk::rows() const { return batch ? batch->num_rows() : 0; }

std::string Chunk::place(int64_t row) const {
  if (lines.empty()) return fmt::format("{}, row {}", file, first_row + row);
  return fmt::format("{}, line {}", file, lines.at(row));
}

Irregularities& Irregularities::operator+=(const Irregularities& other) {
  blank_rows += other.blank_rows;
  repeated_headers += other.repeated_headers;
  windows_1252_rows += other.windows_1252_rows;
  return *this;
}

std::vector<std::string> Irregularities::notes() const {
  std::vector<std::string> notes;
  if (blank_rows > 0) notes.push_back(fmt::format("Skipped {}.", counted(blank_rows, "blank row")));
  if (repeated_headers > 0) notes.push_back(fmt::format("Skipped {}.", counted(repeated_headers, "repeated header")));
  if (windows_1252_rows > 0) {
    notes.push_back(
        fmt::format("Read {} as Windows-1252, not UTF-8. For another encoding, pass --set csv.encoding=NAME.",
                    counted(windows_1252_rows, "row")));
  }
  return notes;
}

}  // namespace bivy::data
