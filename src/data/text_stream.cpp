#include "data/text_stream.h"

#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>
#include <arrow/util/utf8.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "base/error.h"
#include "base/text.h"
#include "data/arrow_status.h"
#include "data/storage.h"

namespace bivy::data {
namespace {

/// No encoding grows by more than this on its way to UTF-8.
constexpr size_t kMostGrowth = 4;

std::shared_ptr<void> open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError("csv.encoding: {} is not a known encoding. Use a name such as utf-8, windows-1250 or shift_jis.",
                     quote(encoding));
  }
  return {converter, iconv_close};
}

}  // namespace

TextStream::TextStream(const TableFile& file, int64_t begin, int64_t end) : file_(&file) {
  input_ = check(arrow::io::RandomAccessFile::GetStream(open_file(file.absolute_path), begin, end - begin));
  if (file.format != Format::Text) {
    const auto type = file.format == Format::Gzip ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
    codec_ = check(arrow::util::Codec::Create(type));
    input_ = check(arrow::io::CompressedInputStream::Make(codec_.get(), input_));
  }
  if (file.is_transcoded()) converter_ = open_converter(file.text.encoding);
}

bool TextStream::read(std::string& into, int64_t bytes, int64_t line) {
  const size_t held = into.size();
  into.resize(held + bytes);
  const arrow::Result<int64_t> got = input_->Read(bytes, into.data() + held);
  if (!got.ok() && codec_) {
    throw InputError("{}, after line {}: the {} data is cut short or damaged ({}). Copy or write the file again.",
                     file_->name, line - 1, codec_->name(), cause_of(got.status()));
  }
  into.resize(held + check(got, "read", file_->name));
  return into.size() > held;
}

bool TextStream::transcode(std::string& text) {
  char* in = unconverted_.data();
  size_t in_left = unconverted_.size();
  size_t out_left = in_left * kMostGrowth;
  text.resize(text.size() + out_left);
  char* out = text.data() + text.size() - out_left;
  const bool stopped = iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<size_t>(-1);
  const bool valid = !stopped || errno != EILSEQ;
  text.resize(text.size() - out_left);
  unconverted_.erase(0, unconverted_.size() - in_left);
  return valid;
}

bool TextStream::append(std::string& text, int64_t bytes, int64_t line) {
  if (!converter_) return read(text, bytes, line);
  const bool more = read(unconverted_, bytes, line);
  if (!transcode(text) || (!more && !unconverted_.empty())) {
    throw InputError("{}, line {}: the text is not valid {}. Name its encoding with --set csv.encoding=NAME.",
                     file_->name, line + std::ranges::count(text, '\n'), file_->text.encoding);
  }
  return more;
}

std::string checked_encoding(std::string_view name) {
  if (name.empty()) return "";
  std::string upper(name);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  // Python's spellings.
  if (upper == "UTF8" || upper == "UTF-8-SIG") return "UTF-8";
  if (upper == "LATIN-1") return "LATIN1";
  open_converter(std::string(name));
  return upper;
}

std::string utf8_from_windows_1252(std::string_view text) {
  // Bytes 0x80 to 0x9F. The rest are Unicode's own numbers, and so are the five that iconv would refuse.
  constexpr std::u16string_view kSpecials = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kSpecials.size() == 0x20);
  std::string utf8;
  for (const unsigned char byte : text) {
    const unsigned code = byte >= 0x80 && byte < 0xA0 ? kSpecials[byte - 0x80] : byte;
    if (code >= 0x800) {
      utf8 += static_cast<char>(0xE0U | (code >> 12U));
      utf8 += static_cast<char>(0x80U | ((code >> 6U) & 0x3FU));
    } else if (code >= 0x80) {
      utf8 += static_cast<char>(0xC0U | (code >> 6U));
    }
    utf8 += static_cast<char>(code < 0x80 ? code : 0x80U | (code & 0x3FU));
  }
  return utf8;
}

std::string as_utf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text) ? std::string(text) : utf8_from_windows_1252(text);
}

}  // namespace bivy::data
