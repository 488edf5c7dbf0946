#include "data/words.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/storage.h"
#include "data/text_stream.h"

namespace bivy::data {
namespace {

constexpr int64_t kTextBlockBytes = int64_t{256} << 10;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kLineEnds = "\n\r";

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// The text of the lines that begin in a piece.
class OwnLines {
 public:
  OwnLines(const TableFile& file, const Piece& piece)
      : offset_(std::max<int64_t>(piece.begin - 1, 0)),
        last_(piece.end == file.size ? INT64_MAX : piece.end - 1),
        skipping_(piece.begin > 0),
        stream_(file, offset_, file.size) {}

  /// Returns false at the end.
  bool append_to(std::string& text) {
    std::string block;
    bool more = stream_.append(block, kTextBlockBytes, 1);
    const int64_t begin = std::exchange(offset_, offset_ + std::ssize(block));
    if (const size_t end = block.find_first_of(kLineEnds, std::max<int64_t>(last_ - begin, 0));
        end != std::string::npos) {
      block.resize(end + 1);
      more = false;
    }
    if (begin == 0 && !skipping_ && block.starts_with(kUtf8Mark)) block.erase(0, kUtf8Mark.size());
    const size_t first = skipping_ ? block.find_first_of(kLineEnds) : 0;
    skipping_ = first == std::string::npos;
    if (!skipping_) text.append(block, first);
    return more && (!skipping_ || offset_ <= last_);
  }

 private:
  int64_t offset_;
  /// The first line end from here on is the last.
  int64_t last_;
  bool skipping_;
  TextStream stream_;
};

}  // namespace

void each_run_of_words(const Table& table, size_t piece,
                       const std::function<void(std::span<const std::string_view>)>& visit) {
  const TableFile& file = table.file_of(piece);
  if (!file.is_stream() || file.records != Records::Csv) {
    throw InputError("{} is a table, and a corpus is plain text. Write its text to a file, a document on each line.",
                     file.name);
  }
  OwnLines lines(file, table.pieces()[piece]);
  std::string text;
  std::vector<std::string_view> words;
  for (bool more = true; more;) {
    more = lines.append_to(text);
    if (!more) text += '\n';
    if (text.find('\0') != std::string::npos) {
      throw InputError("{} holds a NUL byte, so it is binary or damaged. Write it again as text.", file.name);
    }
    std::deque<std::string> converted;
    words.clear();
    size_t begin = 0;
    bool is_ascii = true;
    for (size_t end = 0; end < text.size(); ++end) {
      is_ascii = is_ascii && static_cast<unsigned char>(text[end]) < 0x80;
      if (!is_space(text[end])) continue;
      const std::string_view word(text.data() + begin, end - begin);
      if (!word.empty() && word.size() <= kLongestWord) {
        words.push_back(is_ascii ? word : converted.emplace_back(as_utf8(word)));
      }
      if (text[end] == '\n' || text[end] == '\r') words.emplace_back();
      begin = end + 1;
      is_ascii = true;
    }
    visit(words);
    text = text.substr(begin, kLongestWord + 1);
  }
}

std::vector<std::string> read_lines(std::string_view path) {
  constexpr int64_t kMostMegabytes = 500;
  std::string text = read_file(path, kMostMegabytes);
  if (text.find('\0') != std::string::npos)
    throw InputError("{} is binary, or in UTF-16. Save it as UTF-8 text.", path);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  std::vector<std::string> lines = split(text, text.find('\n') == std::string::npos ? '\r' : '\n');
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) {
    if (line.ends_with('\r')) line.pop_back();
    line = as_utf8(line);
  }
  return lines;
}

}  // namespace bivy::data
