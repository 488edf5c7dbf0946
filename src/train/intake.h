#pragma once

#include <memory>

#include "data/table.h"
#include "train/crew.h"

namespace bivy::train {

/// How one kind of model makes a job's data into a model and rows to train on.
class Intake {
 public:
  /// All of it must outlive the intake.
  struct Setting {
    /// The intake settles its spellings and its defaults.
    Job& job;
    const RunPaths& paths;
    const Observer& observer;
    /// For a stream: how to read its stretch, and how to word the list of bad rows.
    std::function<data::ReadOptions(data::ReadOptions)> adapt = std::identity();
    std::function<std::string(const std::string&)> reword = std::identity();
  };

  Intake() = default;
  virtual ~Intake() = default;
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;

  virtual const data::Table& table() const = 0;
  /// See Course.
  virtual std::string origin() const { return ""; }
  /// Has the crew fill the cache. Fills in the order's rows and, unless it has one from a checkpoint, its model.
  /// Gives a line for the user on what will be trained.
  virtual std::string prepare(Crew& crew, Train& order) = 0;
};

// Each opens the data, and refuses a job that does not fit it.
std::unique_ptr<Intake> table_intake(const Intake::Setting& setting);
std::unique_ptr<Intake> swivel_intake(const Intake::Setting& setting);

void check_unchanged(const data::Table& table, std::string_view fingerprint);

}  // namespace bivy::train
