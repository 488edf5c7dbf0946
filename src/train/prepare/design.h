#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/table/table.h"
#include "features/fit.h"
#include "features/profile.h"
#include "features/split_census.h"
#include "models/model.h"
#include "train/options/job.h"
#include "train/run/observer.h"

namespace bivy::train {

inline constexpr std::string_view kInputs = "inputs.NAME";

/// Works out the model that a job trains on a table. It goes on with a model that has been trained before, and leaves a
/// new one to the subclass of the job's kind.
class Design {
 public:
  /// Opens the job's model, if it names one.
  explicit Design(const Job& job);
  virtual ~Design() = default;
  Design(const Design&) = delete;
  Design& operator=(const Design&) = delete;

  /// How to read the job's data.
  data::ReadOptions reading(const Job& job) const;
  /// Checks the job against the table's columns, and settles how they are spelt.
  void match(Job& job, const data::Table& table, const Observer& observer);
  /// After `match`: the columns that the scan must profile.
  const std::vector<std::string>& columns_to_scan() const { return columns_to_scan_; }
  /// The columns that a trained model takes for categories, whatever they now hold.
  features::Categories known_categories() const;
  /// Tells the user's model from others, whatever its path and its weights. Empty for a built-in model.
  const std::string& fingerprint() const { return fingerprint_; }
  /// Those of the model that the job names, until `finish` takes them.
  TensorSources given_weights() const { return given_ ? given_->weights : TensorSources(); }

  /// Fills in the job's defaults. The weights are empty when they follow from the seed.
  models::StoredModel finish(Job& job, const data::Table& table, const features::Profile& profile,
                             const Observer& observer);
  /// After `finish`: the rows that must stay on one side of the validation split.
  const std::optional<features::RowGroups>& groups() const { return groups_; }
  /// Takes a new model's class counts, mean and scale from the rows that are trained on, and not from all.
  void refit_label(models::Model& model, const Job& job, const features::SplitCensus::Choice& training) const;

 protected:
  /// What the scan has found.
  struct Survey {
    const data::Table& table;
    const features::Profile& profile;
    features::Settings settings;
    features::Associations associations;
  };

 private:
  /// Comes first, for a model that the job gives and that has not been trained. It may name the job's label.
  virtual void settle(models::Model& model, Job& job, const data::Table& table);
  /// Checks a model that has not been trained against the table, and gives the columns to scan: by default, all. The
  /// model is empty unless the job gave it by its path.
  virtual Texts match_new(models::Model& model, const Job& job, const data::Table& table, const Observer& observer);
  /// Gives that model its preprocessing and its graph.
  virtual void build(models::Model& model, Job& job, const Survey& survey, const Observer& observer) = 0;
  /// After that: whether a variable is not to take the value that the job's model has for it.
  virtual bool starts_anew(const std::string& /*variable*/) const { return false; }
  /// For `init_from`: makes room in a trained model for the new values of its columns. False if it cannot.
  virtual bool grow(models::StoredModel& trained, Job& job, const features::Profile& profile, const Observer& observer);
  /// Brings a new model up to date, once its label has the class counts of the rows that are trained on.
  virtual void follow_label(models::Model& model, const Job& job, const features::SplitCensus::Choice& training) const;

  Texts match_trained(const Job& job, const data::Table& table, const Observer& observer) const;
  void continue_model(models::StoredModel& trained, Job& job, const features::Profile& profile,
                      const Observer& observer);

  std::optional<models::StoredModel> given_;
  std::vector<std::string> notes_;
  std::string fingerprint_;
  std::vector<std::string> columns_to_scan_;
  bool is_new_ = true;
  std::optional<features::RowGroups> groups_;
};

}  // namespace bivy::train
