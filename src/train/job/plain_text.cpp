#include "train/job/plain_text.h"

#include <iconv.h>

#include <algorithm>

#include "base/error.h"

namespace bivy::train {
namespace {

using namespace std::string_view_literals;

// TOML opens with an ASCII character, so where there is no byte-order mark the zero bytes tell the encoding.
const char* encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xfe\xff") || bytes.starts_with('\0')) return "UTF-16BE";
  if (bytes.starts_with("\xff\xfe") || bytes.find('\0') == 1) return "UTF-16LE";
  return "UTF-8";
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

}  // namespace

std::string plain_text(std::string bytes, std::string_view path) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding_of(bytes));
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);

  text = with_plain_line_ends({text.data(), out});
  if (unread > 0) {
    throw InputError("{}, line {}: this is not Unicode text. Save the file as UTF-8.", path,
                     std::ranges::count(text, '\n') + 1);
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  while (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace bivy::train
