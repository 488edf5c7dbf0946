#pragma once

#include <map>
#include <set>
#include <string>

#include "features/drift.h"
#include "models/model.h"

namespace bivy::models {

/// For each keyed table, the columns whose keys reach it.
std::map<std::string, std::set<std::string>> columns_of_tables(const Model& model);

/// For each keyed column, what counts its values that have no row. `stored` must outlive them.
features::Watchers keyed_watchers(const StoredModel& stored);

}  // namespace bivy::models
