#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "data/table_file.h"

namespace arrow::io {
class InputStream;
}
namespace arrow::util {
class Codec;
}

namespace bivy::data {

/// A text file's bytes, decompressed and, when its encoding is known not to be UTF-8, transcoded.
class TextStream {
 public:
  /// `begin` and `end` are offsets in the file as stored. `file` must outlive the stream.
  TextStream(const TableFile& file, int64_t begin, int64_t end);

  /// Appends about `bytes` more to `text`, and returns false at the end. `text` begins on `line`, for messages.
  bool append(std::string& text, int64_t bytes, int64_t line);

 private:
  /// Returns false when there was nothing left to read.
  bool read(std::string& into, int64_t bytes, int64_t line);
  /// Converts all that is whole, and returns false at bytes that the encoding does not allow.
  bool transcode(std::string& text);

  const TableFile* file_;
  std::shared_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> input_;
  std::shared_ptr<void> converter_;
  std::string unconverted_;
};

/// The name in the form that `TextLayout::encoding` takes. Refuses one that is not known.
std::string checked_encoding(std::string_view name);

std::string utf8_from_windows_1252(std::string_view text);
/// As it is if it is UTF-8, and otherwise read as Windows-1252.
std::string as_utf8(std::string_view text);

}  // namespace bivy::data
