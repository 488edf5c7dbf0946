#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "data/csv_records.h"
#include "data/csv_sample.h"
#include "data/formats/formats.h"
#include "data/json_tree.h"

namespace bivy::data {
namespace {

using enum JsonNode::Kind;

constexpr int64_t kSampleBytes = int64_t{8} << 20;

/// Calls `visit(name, value)` for each value that is not an object. One inside an object is named like "outer.inner".
template <typename Visit>
void each_value(const JsonNode& object, std::string& name, const Visit& visit) {
  const size_t length = name.size();
  for (const JsonNode* key = &object + 1; key < &object + object.size; key += 1 + key[1].size) {
    name.resize(length);
    name += key->text;
    key[1].is(Object) ? each_value(key[1], name += '.', visit) : visit(name, key[1]);
  }
}

class RecordSource {
 public:
  RecordSource(const TableFile& file, const Piece& piece)
      : file_(file), scanner_(file, '\t', piece.begin, piece.end, piece.first_line) {}

  std::optional<JsonTree> next(Irregularities& seen) {
    for (line_ = scanner_.line(); const std::optional<std::string_view> text = scanner_.skip_line();
         line_ = scanner_.line()) {
      if (trimmed(*text).empty()) {
        ++seen.blank_rows;
        continue;
      }
      try {
        JsonTree tree(as_utf8(*text));
        if (!tree.root().is(Object)) throw InputError("it holds {}, not an object.", tree.root().kind_name());
        return tree;
      } catch (const InputError& error) {
        const std::string fault = fmt::format("{}, line {}: {}", file_.name, line_, error.what());
        if (!file_.skips_bad_rows) throw InputError("{} Write one JSON object on each line.", fault);
        seen.bad_rows.push_back(fault + " " + quote(*text));
      }
    }
    return std::nullopt;
  }

  int64_t line() const { return line_; }
  int64_t offset() const { return scanner_.offset(); }

 private:
  const TableFile& file_;
  RecordScanner scanner_;
  int64_t line_ = 0;
};

class JsonReader final : public Reader {
 public:
  JsonReader(TableFile file, const Piece& piece, Projection projection)
      : file_(std::move(file)), projection_(std::move(projection)), source_(file_, piece) {
    for (const std::vector<std::string>* names : {&file_.columns, &file_.lists}) {
      for (const std::string& name : *names) slots_.emplace(name, slots_.size());
    }
  }

  std::optional<Chunk> next() override {
    Chunk chunk{.file = file_.name};
    std::deque<JsonTree> trees;
    std::vector<std::vector<const JsonNode*>> cells(slots_.size());
    const int64_t most_rows = std::clamp<int64_t>(kChunkBytes / (std::ssize(slots_) + 1), 1, kMostChunkRows);
    for (const int64_t start = source_.offset();
         source_.offset() - start < kChunkBytes && std::ssize(trees) < most_rows;) {
      std::optional<JsonTree> tree = source_.next(irregularities_);
      if (!tree) break;
      chunk.lines.push_back(source_.line());
      add_row(trees.emplace_back(std::move(*tree)).root(), chunk, cells);
    }
    if (trees.empty()) return std::nullopt;
    std::vector<std::shared_ptr<arrow::Array>> columns;
    for (const int index : projection_.indices) {
      cells[index].resize(trees.size());
      columns.push_back(column_of(cells[index], [&](int64_t row, std::string_view what) {
        throw InputError("{}: {} holds {}. Give it the same form in every record.", chunk.place(row),
                         quote(file_.columns[index]), what);
      }));
    }
    chunk.batch = batch_of(projection_, std::ssize(trees), std::move(columns));
    return chunk;
  }

  Irregularities irregularities() const override { return irregularities_; }

 private:
  void add_row(const JsonNode& record, const Chunk& chunk, std::vector<std::vector<const JsonNode*>>& cells) {
    const size_t row = chunk.lines.size() - 1;
    bool has_late_key = false;
    std::string scratch;
    each_value(record, scratch, [&](const std::string& name, const JsonNode& value) {
      const auto slot = slots_.find(name);
      if (slot == slots_.end()) {
        has_late_key = has_late_key || !value.is(Null);
        if (has_late_key && irregularities_.late_key.empty()) irregularities_.late_key = name;
        return;
      }
      std::vector<const JsonNode*>& column = cells[slot->second];
      if (column.size() > row)
        throw InputError("{}: the record has {} twice. Remove one.", chunk.place(static_cast<int64_t>(row)),
                         quote(name));
      column.resize(row);
      column.push_back(&value);
    });
    irregularities_.rows_with_late_keys += has_late_key ? 1 : 0;
  }

  TableFile file_;
  Projection projection_;
  RecordSource source_;
  std::unordered_map<std::string, size_t> slots_;
  Irregularities irregularities_;
};

}  // namespace

std::vector<Piece> open_json_lines(TableFile& file, const ReadOptions& options, std::vector<std::string>& notes) {
  RecordSource sample(file, {.end = file.size});
  std::set<std::string> seen;
  std::set<std::string> unusable;
  Irregularities ignored;
  for (int64_t count = 0; count < kSampleRecords && sample.offset() < kSampleBytes; ++count) {
    const std::optional<JsonTree> tree = sample.next(ignored);
    if (!tree) break;
    file.has_rows = true;
    std::string scratch;
    each_value(tree->root(), scratch, [&](const std::string& name, const JsonNode& value) {
      if (seen.insert(name).second) file.columns.push_back(name);
      if (std::any_of(&value, &value + value.size, [](const JsonNode& node) { return node.is(Object); }))
        unusable.insert(name);
    });
    check_column_count(std::ssize(seen), file.name);
  }
  std::ranges::copy_if(options.keys, std::back_inserter(file.columns),
                       [&](const auto& key) { return seen.insert(key).second; });
  std::erase_if(file.columns, [&](const std::string& name) { return unusable.contains(name); });
  file.lists.assign(unusable.begin(), unusable.end());
  if (!unusable.empty())
    notes.push_back(fmt::format("{}: ignored the lists of objects under {}.", file.name, quote_list(file.lists)));
  if (!file.has_rows && ignored.bad_rows.empty()) return {};
  RecordScanner lines(file, '\t', 0, file.size, 1);
  return pieces_of_records(file, options.piece_bytes, {}, [&]() -> std::optional<RecordPlace> {
    return lines.skip_line() ? std::optional(RecordPlace{lines.offset(), lines.line()}) : std::nullopt;
  });
}

std::unique_ptr<Reader> read_json_lines(const TableFile& file, const Piece& piece, Projection projection) {
  return std::make_unique<JsonReader>(file, piece, std::move(projection));
}

}  // namespace bivy::data
