#include "train/prepare/keyed_tables.h"

#include <algorithm>

#include "base/text.h"
#include "models/keyed_columns.h"

namespace bivy::train {

void settle_keyed_tables(models::Model& model, const Job& job, const features::Settings& columns) {
  if (keyed::tables_in(model.graph).empty()) return;
  if (job.tunes()) throw InputError("`tune` cannot train keyed tables. Tune with encoding=hash, and then train.");
  if (job.text("strategy") == "average") {
    throw InputError("--strategy average cannot train keyed tables. Choose another strategy.");
  }
  for (const auto& entry : models::columns_of_tables(model)) {
    const std::string& table = entry.first;
    const std::set<std::string>& names = entry.second;
    const auto given = [&](std::optional<int64_t> features::ColumnSettings::* setting, std::string_view key) {
      std::set<int64_t> values;
      for (const std::string& name : names) {
        if (const std::optional<int64_t> value = columns.of(name).*setting) values.insert(*value);
      }
      if (values.size() > 1) {
        throw InputError("the columns {} reach the table {} through one input, but differ in {}. Give them the same.",
                         quote_list(Texts(names.begin(), names.end())), quote(table), key);
      }
      return values.empty() ? std::nullopt : std::optional(*values.begin());
    };
    keyed::Policy& policy = model.key_policies[table];
    policy = {given(&features::ColumnSettings::admit_after, "admit_after").value_or(policy.admit_after),
              given(&features::ColumnSettings::evict_after, "evict_after").value_or(policy.evict_after),
              given(&features::ColumnSettings::max_megabytes, "max_megabytes").value_or(policy.max_bytes >> 20) << 20};
  }
}

}  // namespace bivy::train
