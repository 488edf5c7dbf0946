#include "features/kinds/category_growth.h"

#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "features/distinct_values.h"
#include "features/kinds/category_ids.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

/// The values that are common in `column`, and have no id of their own.
std::vector<Tally::Entry> new_values(const CategoryFeature& category, const ColumnProfile& column, int64_t least) {
  const CategoryIds ids(category);
  std::vector<Tally::Entry> entries = DistinctValues(column).entries;
  std::erase_if(entries, [&](const Tally::Entry& entry) {
    return entry.count < least || !ids.is_shared(ids.id_of(entry.value)) ||
           (category.booleans && parse_boolean(entry.value));
  });
  return entries;
}

// A hashed value that gets an id of its own comes from its bucket, and any other from the slot for rare ones.
void grow(CategoryFeature& category, const ColumnProfile& column, const ColumnSettings& given,
          std::vector<int32_t>& sources) {
  const FitOptions usual;
  const CategoryFeature before = category;
  const CategoryIds ids(before);
  const bool only_hashes = before.known() == 0 && before.buckets > 0;
  const int64_t most = given.max_vocabulary.value_or(only_hashes ? 0 : before.known() + usual.max_vocabulary);
  std::vector<int32_t> added;
  std::string scratch;
  for (const auto& [value, count] : new_values(before, column, given.min_count.value_or(usual.min_count))) {
    if (category.known() >= most) break;
    added.push_back(ids.id_of(value));
    const std::string_view key = before.keeps_zeros ? value : category_key(value, scratch);
    // Last, so that no other value's id moves.
    if (before.concealed.empty()) {
      category.vocabulary.emplace_back(key);
    } else {
      category.concealed.push_back(murmur3(key));
    }
  }
  sources.insert(sources.begin() + before.size() - before.buckets, added.begin(), added.end());
}

}  // namespace

std::vector<std::vector<int32_t>> grow_vocabularies(Preprocessing& preprocessing, const Profile& profile,
                                                    const Settings& settings) {
  std::vector<std::vector<int32_t>> sources;
  Layout before;
  for (Feature& feature : preprocessing.features) {
    before.add(feature);
    while (sources.size() < before.ids.size()) {
      std::vector<int32_t> same(before.ids[sources.size()].size);
      std::iota(same.begin(), same.end(), 0);
      sources.push_back(std::move(same));
    }
    const auto* category = feature.as<CategoryFeature>();
    const ColumnProfile* column = profile.column(feature.column);
    if (category == nullptr || category->one_hot || column == nullptr) continue;
    auto grown = std::make_shared<CategoryFeature>(*category);
    grow(*grown, *column, settings.of(feature.column), sources.back());
    feature.how = std::move(grown);
  }
  return sources;
}

void refuse_new_values(const Preprocessing& preprocessing, const Profile& profile, const Settings& settings) {
  for (const Feature& feature : preprocessing.features) {
    const auto* category = feature.as<CategoryFeature>();
    const ColumnProfile* column = profile.column(feature.column);
    const ColumnSettings given = settings.of(feature.column);
    // Hashing is the way to give new values rows without growing.
    if (category == nullptr || column == nullptr || category->buckets > 0 || given.mismatch == Mismatch::Allow)
      continue;
    const std::vector<Tally::Entry> values =
        new_values(*category, *column, given.min_count.value_or(FitOptions().min_count));
    int64_t rows = 0;
    for (const Tally::Entry& entry : values) rows += entry.count;
    // A few values that were rare before will always have become common.
    const bool is_full = given.max_vocabulary && std::ssize(category->vocabulary) >= *given.max_vocabulary;
    if (values.empty() || rows * 100 < profile.rows() || is_full) continue;
    throw InputError(
        "--init-from: column {} has {} in {}, such as {}, and the model has no rows to give them. Train anew with {}, "
        "or pass {} to let them all share the row for rare values.",
        quote(feature.column), counted(std::ssize(values), "new value"), counted(rows, "row"), quote(values[0].value),
        set_option(feature.column, "encoding", "hash"), set_option(feature.column, "mismatch", "allow"));
  }
}

}  // namespace bivy::features
