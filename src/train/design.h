#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/table.h"
#include "features/profile.h"
#include "models/model.h"
#include "train/job/job.h"
#include "train/observer.h"

namespace bivy::train {

/// Works out the model that a job trains: the tabular one, or the user's own, connected to the table.
class Design {
 public:
  /// Opens the job's model, if it names one.
  explicit Design(const Job& job);

  /// How to read the job's data.
  data::ReadOptions reading(const Job& job) const;
  /// Checks the job against the table's columns, and settles how they are spelt.
  void match(Job& job, const data::Table& table, const Observer& observer);
  /// After `match`: the columns that the scan must profile.
  const std::vector<std::string>& columns_to_scan() const { return columns_to_scan_; }
  /// The columns that a trained model takes for categories, whatever they now hold.
  std::vector<std::string> known_categories() const;
  /// Tells the user's model from others, whatever its path and its weights. Empty for the tabular model.
  const std::string& fingerprint() const { return fingerprint_; }

  /// Fills in the job's defaults. The weights are empty when they follow from the seed.
  models::StoredModel finish(Job& job, const data::Table& table, const features::Profile& profile,
                             const Observer& observer);

 private:
  void match_network(Job& job, const data::Table& table, const Observer& observer);

  std::optional<models::StoredModel> given_;
  std::vector<std::string> notes_;
  std::string fingerprint_;
  std::vector<std::string> columns_to_scan_;
};

}  // namespace bivy::train
