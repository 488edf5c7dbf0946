#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <bit>
#include <set>

#include "features/distinct_values.h"
#include "features/fit_column.h"
#include "features/kinds/category.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

constexpr int64_t kLeastBuckets = 64;
constexpr int64_t kMostBucketsAlone = 1 << 18;
/// Beside a vocabulary the buckets hold only the rarer values, so fewer will do.
constexpr int64_t kMostBucketsBeside = 1 << 14;

int64_t min_count(const Brief& brief) {
  if (brief.given.min_count) return *brief.given.min_count;
  if (brief.drops_rare_ids()) return brief.verdict.rare.enough_rows;
  const int64_t rows = brief.column.present() + brief.column.missing();
  const int64_t usual = brief.options.min_count;
  return rows < 200 ? 1 : rows < 1000 ? std::min<int64_t>(usual, 2) : usual;
}

int64_t bucket_count(const Brief& brief, int64_t vocabulary, bool overflows) {
  if (brief.given.buckets) return *brief.given.buckets;
  if (brief.given.encoding ? brief.given.encoding != Encoding::Hash : !overflows) return 0;
  const auto others = static_cast<uint64_t>(std::max(brief.column.values.distinct() - vocabulary, kLeastBuckets));
  return std::min(static_cast<int64_t>(std::bit_ceil(2 * others)),
                  vocabulary > 0 ? kMostBucketsBeside : kMostBucketsAlone);
}

void note_spelling(const std::vector<Tally::Entry>& entries, CategoryFeature& category) {
  std::set<char> alphabet;
  std::set<size_t> lengths;
  for (const auto& [value, count] : entries) {
    if (is_missing(value)) continue;
    lengths.insert(value.size());
    std::ranges::copy_if(value, std::inserter(alphabet, alphabet.end()), absl::ascii_isascii);
  }
  if (std::ranges::any_of(alphabet, absl::ascii_isalpha)) category.alphabet.assign(alphabet.begin(), alphabet.end());
  const bool is_padded = std::ranges::any_of(entries, [](const auto& entry) { return entry.value.starts_with('0'); });
  if (lengths.size() == 1 && is_padded && std::ranges::all_of(alphabet, absl::ascii_isdigit)) {
    category.digits = static_cast<int32_t>(*lengths.begin());
  }
}

}  // namespace

CategoryFeature fit_category(const Brief& brief) {
  const ColumnProfile& column = brief.column;
  DistinctValues values(column);
  CategoryFeature category;
  category.one_hot = brief.given.encoding == Encoding::OneHot;
  category.booleans = values.are_booleans();
  category.keeps_zeros = values.keeps_zeros;
  if (category.booleans) values.fold_booleans();
  std::vector<Tally::Entry>& entries = values.entries;

  // Each spelling of missing may be a value of its own. But where none is blank, the commonest is what a Parquet copy
  // of the file would store as null, so it takes the slot for missing. A word that Parquet did store is a value.
  const auto is_stored_word = [&](const std::string& value) { return column.stored_words && could_be_class(value); };
  const auto is_null = [&](const std::string& value) { return is_missing(value) && !is_stored_word(value); };
  std::string null;
  if (const auto usual = std::ranges::find_if(entries, is_null, &Tally::Entry::value);
      usual != entries.end() && !column.blank) {
    null = usual->value;
    entries.erase(usual);
  }

  const int64_t most =
      brief.given.max_vocabulary.value_or(brief.given.encoding == Encoding::Hash ? 0 : brief.options.max_vocabulary);
  // Counts that are not exact may be low by the error, so a value that is still held may well be common enough.
  const int64_t least = min_count(brief) - (brief.drops_rare_ids() ? 0 : column.values.error());
  bool overflows = !column.values.exact() && !brief.drops_rare_ids();
  for (const auto& [value, count] : entries) {
    if (count < least && !is_stored_word(value) && !values.twins.contains(value)) continue;
    if (std::ssize(category.vocabulary) == most) {
      overflows = true;
      break;
    }
    category.vocabulary.push_back(value);
  }
  const auto is_like_null = [&](const std::string& value) { return absl::EqualsIgnoreCase(value, null); };
  category.folds_missing =
      std::ranges::any_of(category.vocabulary, is_missing) && std::ranges::none_of(category.vocabulary, is_like_null);
  category.buckets = static_cast<int32_t>(bucket_count(brief, std::ssize(category.vocabulary), overflows));
  if (category.buckets > 0) note_spelling(entries, category);
  return category;
}

CategoryFeature with_rare_values_concealed(CategoryFeature fuller, const CategoryFeature& usual) {
  const std::set<std::string> common(usual.vocabulary.begin(), usual.vocabulary.end());
  std::vector<Tally::Entry> entries;
  entries.reserve(fuller.vocabulary.size());
  for (const std::string& value : fuller.vocabulary) entries.push_back({value, 1});
  std::erase_if(fuller.vocabulary,
                [&](const std::string& value) { return !common.contains(value) && !is_missing(value); });
  // A value whose hash is taken gets no id.
  std::set<int64_t> taken;
  for (const std::string& value : fuller.vocabulary) taken.insert(murmur3(value));
  for (const auto& [value, count] : entries) {
    if (taken.insert(murmur3(value)).second) fuller.concealed.push_back(murmur3(value));
  }
  // The order of the values would tell something of them.
  std::ranges::sort(fuller.concealed);
  if (fuller.buckets == 0 && !fuller.concealed.empty()) note_spelling(entries, fuller);
  return fuller;
}

}  // namespace bivy::features
