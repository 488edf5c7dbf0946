#pragma once

#include <absl/container/flat_hash_map.h>

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>

#include "features/column.h"
#include "features/kinds/category.h"
#include "features/known_values.h"

namespace bivy::features {

/// Gives the cells of a fitted category their ids.
class CategoryIds {
 public:
  /// `category` must outlive it.
  explicit CategoryIds(const CategoryFeature& category);

  int32_t id_of(const Cell& cell, const std::string& column, std::string& scratch) const;
  /// Of a value as the profile holds it.
  int32_t id_of(std::string_view value) const;
  /// Whether the id stands for values that are not in the vocabulary.
  bool is_shared(int32_t id) const {
    return id == CategoryFeature::kRareId || id >= category_->size() - category_->buckets;
  }

 private:
  int32_t id_of_unknown(std::string_view key) const;

  const CategoryFeature* category_;
  KnownValues known_;
  absl::flat_hash_map<int64_t, int32_t> concealed_;
  std::bitset<256> alphabet_;
};

}  // namespace bivy::features
