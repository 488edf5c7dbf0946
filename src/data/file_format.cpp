#include "data/file_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <span>
#include <string_view>

#include "base/error.h"
#include "data/text_stream.h"

namespace bivy::data {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kHeadBytes = 4096;

struct Signature {
  std::string_view start;
  std::string_view meaning;
};

constexpr std::array kEncodingMarks = std::to_array<Signature>({
    {"\xEF\xBB\xBF", ""},
    {"\xFF\xFE\0\0"sv, "UTF-32LE"},
    {"\0\0\xFE\xFF"sv, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"},
});

constexpr std::array kForeignBinaries = std::to_array<Signature>({
    {"PK\x03\x04", "a zip archive or an Excel workbook"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook"},
    {"BZh", "compressed with bzip2"},
    {"\xFD\x37zXZ", "compressed with xz"},
    {"\x04\x22\x4D\x18", "compressed with LZ4"},
    {"\x1F\x8B", "compressed twice"},
    {"PAR1", "Parquet inside another compression"},
    {"PARE", "encrypted Parquet"},
    {"ARROW1", "an Arrow or Feather file"},
    {"ORC", "an ORC file"},
    {"Obj\x01", "an Avro file"},
    {"\x93NUMPY", "a NumPy array"},
    {"\x89HDF", "an HDF5 file"},
    {"SQLite format", "an SQLite database"},
});

constexpr std::array kForeignTexts = std::to_array<Signature>({
    {"{\"", "JSON"},
    {"{\n", "JSON"},
    {"[{", "JSON"},
    {"[\n", "JSON"},
    {"<?xml", "XML"},
    {"<!DOCTYPE", "a web page"},
    {"<!doctype", "a web page"},
    {"<html", "a web page"},
    {"%PDF-", "a PDF document"},
    {"version https://git-lfs", "a Git LFS pointer"},
});

const Signature* match(std::span<const Signature> signatures, std::string_view head) {
  const auto found = std::ranges::find_if(signatures, [&](const Signature& s) { return head.starts_with(s.start); });
  return found == signatures.end() ? nullptr : &*found;
}

bool has_control_bytes(std::string_view head) {
  return std::ranges::any_of(head, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

Format format_of(std::string_view head) {
  if (head.starts_with("\x1F\x8B")) return Format::Gzip;
  // The second is a skippable frame, which pzstd writes first.
  if (head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18")) return Format::Zstd;
  // A header can begin with these letters too.
  if (head.starts_with("PAR1") && has_control_bytes(head)) return Format::Parquet;
  return Format::Text;
}

/// In UTF-16 without a mark, the high byte of every Latin letter, digit and delimiter is zero.
std::string_view unmarked_encoding(std::string_view head) {
  std::array<size_t, 2> zeros = {};
  for (size_t i = 0; i < head.size(); ++i) zeros.at(i % 2) += head[i] == '\0' ? 1 : 0;
  if (zeros[1] * 4 > head.size() && zeros[0] * 16 < zeros[1]) return "UTF-16LE";
  if (zeros[0] * 4 > head.size() && zeros[1] * 16 < zeros[0]) return "UTF-16BE";
  return "";
}

}  // namespace

void detect_format(TableFile& file, const ReadOptions& options) {
  const auto refuse = [&](std::string_view what) {
    throw InputError("{} is {}. {}", file.name, what,
                     options.content == ReadOptions::Content::Lines
                         ? "A corpus is text that is plain, gzip or zstd: save it as one of those."
                         : "Bivy reads Parquet, and CSV that is plain, gzip or zstd: save the table as one of those.");
  };
  const auto read_head = [&] {
    std::string head;
    TextStream(file, 0, file.size).append(head, kHeadBytes, 1);
    return head;
  };
  std::string head = read_head();
  file.format = format_of(head);
  if (file.format == Format::Parquet) return;
  if (file.format != Format::Text) head = read_head();

  const Signature* foreign = match(kForeignTexts, head);
  if (foreign == nullptr && has_control_bytes(head)) foreign = match(kForeignBinaries, head);
  if (foreign != nullptr) refuse(foreign->meaning);

  if (const Signature* mark = match(kEncodingMarks, head)) {
    file.text.encoding = mark->meaning;
  } else {
    file.text.encoding = options.encoding.empty() ? unmarked_encoding(head) : options.encoding;
  }
  if (const size_t zero = head.find('\0'); !file.is_transcoded() && zero != std::string::npos) {
    const auto line = 1 + std::ranges::count(head.substr(0, zero), '\n');
    refuse(fmt::format("a binary or damaged file, with a NUL byte in line {}", line));
  }
}

}  // namespace bivy::data
