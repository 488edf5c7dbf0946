#pragma once

#include <functional>
#include <string_view>

#include "features/column_kind.h"

// A category or a bag with `encoding=keyed`. Its values become 64-bit keys, and nothing is kept of them here.
namespace bivy::features {

/// The key of a value in its one spelling (see category_key). It is never 0. Saved tables rely on these exact values.
int64_t key_of(std::string_view value);

std::shared_ptr<const ColumnTransform> keyed_category(const ColumnProfile& column);
/// See BagFeature.
std::shared_ptr<const ColumnTransform> keyed_bag(int32_t length, bool of_lists);

/// Counts the values of a keyed column that have no row. Null for a bag.
std::unique_ptr<ColumnWatcher> keyed_watcher(const Feature& feature, std::function<bool(int64_t key)> has_row);

/// Null if the saved column, which is of that kind, is not keyed.
std::shared_ptr<const ColumnTransform> load_keyed(FormReader& form, Kind kind);

}  // namespace bivy::features
