#include "features/grow.h"

#include <absl/container/flat_hash_set.h>

#include <numeric>

#include "features/column_profile.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

// A hashed value that gets an id of its own comes from its bucket, and any other from the slot for rare ones.
void grow(CategoryFeature& category, const ColumnProfile& column, const ColumnSettings& given,
          std::vector<int32_t>& sources) {
  const FitOptions usual;
  const int32_t first_bucket = category.size() - category.buckets;
  const bool only_hashes = category.vocabulary.empty() && category.buckets > 0;
  const int64_t most =
      given.max_vocabulary.value_or(only_hashes ? 0 : std::ssize(category.vocabulary) + usual.max_vocabulary);
  const absl::flat_hash_set<std::string> known(category.vocabulary.begin(), category.vocabulary.end());
  std::vector<int32_t> added;
  for (auto& [value, count] : column.values.commonest(given.min_count.value_or(usual.min_count))) {
    if (std::ssize(category.vocabulary) >= most) break;
    if (known.contains(value) || is_missing(value) || (category.booleans && parse_boolean(value))) continue;
    added.push_back(category.buckets == 0
                        ? CategoryFeature::kRareId
                        : first_bucket +
                              static_cast<int32_t>(murmur3(value) % static_cast<uint32_t>(category.buckets)));
    category.vocabulary.push_back(std::move(value));
  }
  sources.insert(sources.begin() + first_bucket, added.begin(), added.end());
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
    auto* category = std::get_if<CategoryFeature>(&feature.how);
    const auto column = std::ranges::find(profile.columns(), feature.column, &ColumnProfile::name);
    if (category == nullptr || category->one_hot || column == profile.columns().end()) continue;
    grow(*category, *column, settings.of(feature.column), sources.back());
  }
  return sources;
}

}  // namespace bivy::features
