#pragma once

#include <memory>
#include <vector>

#include "train/step/feed.h"
#include "train/step/learner.h"
#include "train/step/replica.h"
#include "train/step/served.h"

namespace bivy::params {
class WorkingRows;
}

namespace bivy::train {

struct StrategySettings {
  /// See the functions below.
  enum class Kind : uint8_t { AllReduce, Lockstep, Tickets, Average };

  Kind kind = Kind::AllReduce;
  /// For Average.
  int64_t local_steps = 1;
};

/// How the workers of one group turn rows into steps.
class Strategy {
 public:
  /// All of it must outlive the strategy.
  struct Setting {
    /// With servers, its graph is the cut one.
    const models::Model& model;
    const LearnerSettings& settings;
    Replica& replica;
    Feed& feed;
    Backend& backend;
    net::Group& group;
    /// Null without servers.
    Served* served;
    /// Null unless the replica has keyed tables.
    params::WorkingRows* working_rows;
  };

  struct Limits {
    /// No step after this may begin. It is the same on every worker.
    int64_t gate = 0;
    /// Where the first worker would like training to come to rest, as soon after as it can.
    int64_t rest_at = 0;
  };

  struct Advance {
    /// Of the steps that have been completed, which follow the replica's.
    std::vector<float> losses;
    /// Whether the variables are those after the last of them, and stay so until the first worker goes on.
    bool at_rest = true;
  };

  Strategy() = default;
  virtual ~Strategy() = default;
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;

  /// Those of the replica's variables that it uses. It has made them all.
  virtual TensorMap state() const = 0;
  /// Does some work, and leaves it to the caller to count the steps. If it throws, the replica is as it was.
  virtual void advance(const Limits& limits, Advance& result, exec::Profile* profile) = 0;
  /// Of the last step that this worker took part in.
  virtual StepCost cost() const = 0;
};

/// Every worker holds everything.
std::unique_ptr<Strategy> all_reduce_strategy(const Strategy::Setting& setting);
/// The same, but for the tables, which are on the servers.
std::unique_ptr<Strategy> lockstep_strategy(const Strategy::Setting& setting);
/// The servers hold everything, and the first one deals out the work.
std::unique_ptr<Strategy> ticket_strategy(const Strategy::Setting& setting);
/// Each worker steps its own copy, and now and then all take the mean.
std::unique_ptr<Strategy> average_strategy(const Strategy::Setting& setting, int64_t local_steps);

}  // namespace bivy::train
