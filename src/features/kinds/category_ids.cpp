#include "features/kinds/category_ids.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "features/read_cell.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

/// The key as training would have spelt it, as far as the category's alphabet and digits tell.
std::string_view spelt_for_hashing(std::string_view key, const CategoryFeature& category,
                                   const std::bitset<256>& alphabet, std::string& scratch) {
  if (std::ssize(key) < category.digits && std::ranges::all_of(key, absl::ascii_isdigit)) {
    return scratch.assign(category.digits - key.size(), '0').append(key);
  }
  const auto fits = [&](std::string_view text) {
    return std::ranges::all_of(text, [&](unsigned char c) { return alphabet[c]; });
  };
  if (alphabet.none() || fits(key)) return key;
  scratch = absl::AsciiStrToLower(key);
  if (fits(scratch)) return scratch;
  scratch = absl::AsciiStrToUpper(key);
  return fits(scratch) ? scratch : key;
}

}  // namespace

CategoryIds::CategoryIds(const CategoryFeature& category)
    : category_(&category), known_(category.vocabulary, category.keeps_zeros) {
  for (const unsigned char c : category.alphabet) alphabet_.set(c);
  int32_t id = CategoryFeature::kFirstValueId + static_cast<int32_t>(category.vocabulary.size());
  for (const int64_t hash : category.concealed) concealed_.emplace(hash, id++);
}

int32_t CategoryIds::id_of(const Cell& cell, const std::string& column, std::string& scratch) const {
  known_.prefetch(cell.ahead);
  const std::string_view key = read_key(cell, category_->booleans, category_->keeps_zeros, scratch);
  // Before the vocabulary, which would take it for another spelling of one of its own.
  if (!concealed_.empty()) {
    if (const auto found = concealed_.find(murmur3(key)); found != concealed_.end()) return found->second;
  }
  const std::optional<int32_t> position = read_position(cell, column, key, known_);
  if (!position) return id_of_unknown(key);
  if (is_missing(key) && !category_->folds_missing && category_->vocabulary[*position] != key) {
    return CategoryFeature::kMissingId;
  }
  return CategoryFeature::kFirstValueId + *position;
}

int32_t CategoryIds::id_of(std::string_view value) const {
  std::string scratch;
  return id_of({.text = value, .typed = false}, "", scratch);
}

int32_t CategoryIds::id_of_unknown(std::string_view key) const {
  if (is_missing(key)) return CategoryFeature::kMissingId;
  if (!category_->hashes()) return CategoryFeature::kRareId;
  std::string scratch;
  const uint32_t hash = murmur3(spelt_for_hashing(key, *category_, alphabet_, scratch));
  if (const auto found = concealed_.find(hash); found != concealed_.end()) return found->second;
  if (category_->buckets == 0) return CategoryFeature::kRareId;
  return category_->size() - category_->buckets +
         static_cast<int32_t>(hash % static_cast<uint32_t>(category_->buckets));
}

}  // namespace bivy::features
