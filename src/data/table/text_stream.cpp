#include "data/table/text_stream.h"

#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/storage/arrow_status.h"
#include "data/storage/storage.h"

namespace bivy::data {

TextStream::TextStream(const TableFile& file, int64_t begin, int64_t end) : file_(&file) {
  const auto whole = open_file(file.path_to_read());
  // The kernel reads ahead by itself, and would take this as a request to read all of it now.
  if (!is_local(file.path_to_read())) check(whole->WillNeed({{begin, end - begin}}));
  input_ = check(arrow::io::RandomAccessFile::GetStream(whole, begin, end - begin));
  if (file.format != Format::Text) {
    const auto type = file.format == Format::Gzip ? arrow::Compression::GZIP : arrow::Compression::ZSTD;
    codec_ = check(arrow::util::Codec::Create(type));
    input_ = check(arrow::io::CompressedInputStream::Make(codec_.get(), input_));
  }
  if (file.is_transcoded()) decoder_.emplace(file.text.encoding);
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

bool TextStream::append(std::string& text, int64_t bytes, int64_t line) {
  if (!decoder_) return read(text, bytes, line);
  const bool more = read(undecoded_, bytes, line);
  if (!decoder_->decode(undecoded_, text) || (!more && !undecoded_.empty())) {
    throw InputError("{}, line {}: the text is not valid {}. Name its encoding with --set csv.encoding=NAME.",
                     file_->name, line + std::ranges::count(text, '\n'), file_->text.encoding);
  }
  return more;
}

int64_t TextStream::stored_size(std::string_view text) const {
  if (!decoder_) return std::ssize(text);
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

void detect_encoding(TableFile& file, std::vector<std::string>& notes) {
  constexpr int64_t kBlockBytes = int64_t{256} << 10;
  EncodingDetector detector;
  TextStream stream(file, 0, file.size);
  for (std::string block; stream.append(block, kBlockBytes, 1) && detector.add(block);) block.clear();
  const std::optional<std::string> encoding = detector.finish();
  if (!encoding) {
    throw InputError(
        "{} is not UTF-8, and its text does not show which encoding it has. Name that with --set csv.encoding=NAME, "
        "such as cp932, gbk, big5, cp949, windows-1251 or windows-1252.",
        file.name);
  }
  file.text.encoding = *encoding;
  if (file.is_transcoded()) {
    notes.push_back(
        fmt::format("{}: read as {}. For another encoding, pass --set csv.encoding=NAME.", file.name, *encoding));
  }
}

}  // namespace bivy::data
