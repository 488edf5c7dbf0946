#pragma once

#include <functional>
#include <optional>
#include <set>

#include "data/loader/loader.h"
#include "exec/function.h"
#include "models/model.h"
#include "nn/optimizer.h"
#include "train/step/batch_parts.h"
#include "train/step/memory_budget.h"
#include "train/step/step_cost.h"

namespace bivy::train {

struct LearnerSettings {
  optim::Optimizer optimizer;
  uint64_t seed = 0;
  /// How many parts a batch is run in.
  int64_t parts = 1;
  /// Whether it may take more parts when a step would not fit in memory.
  bool may_add_parts = false;
  Numerics numerics;
  MemoryBudget memory;
};

/// A model in training on one worker: its variables, and the compiled step that moves them.
class Learner {
 public:
  /// It adds the optimizer to the model's graph. Variables that `variables` lacks are initialised from the seed.
  /// The back end may keep them, but for those that stay on the host.
  Learner(const models::Model& model, const LearnerSettings& settings, TensorMap& variables, Backend& backend,
          net::Group& group, const std::function<bool(const std::string&)>& stays_on_host = nullptr);

  /// Takes one step, with all the other workers, and gives its loss. If it throws, the variables are fit for a new
  /// Learner to take the step again. A step that would not fit in memory recomputes values, and then runs in more
  /// parts.
  double step(const data::Batch& batch, exec::Profile* profile = nullptr);

  /// Everything that a checkpoint needs.
  const TensorMap& variables() const { return variables_; }
  /// Of the last step.
  StepCost cost() const;

 private:
  void compile_parts();
  void add_variables();
  int64_t bytes_of_lacking_variables() const;
  /// Chooses the number of parts for a batch of new shapes. All workers call it at the same step.
  void fit_in_memory(const data::Batch& batch, exec::Profile* profile);
  /// The bytes that the step would add to the process in so many parts. It recomputes to stay within `room`.
  int64_t growth_with(int64_t parts, const data::Batch& batch, int64_t room, exec::Profile* profile);
  std::vector<BatchPart> cut(const data::Batch& batch, int64_t parts) const;
  void run_parts(exec::Function& function, const data::Batch& batch, exec::Profile* profile);
  void restore_before();

  const LearnerSettings settings_;
  const bivy::Value loss_;
  const exec::Environment environment_;
  net::Group& group_;
  TensorMap& variables_;
  int64_t parts_;
  int64_t passes_ = 1;
  /// Of the batches that are known to fit.
  std::set<Extents> fitted_shapes_;
  /// The step in one part, and otherwise the three of optim::Accumulation.
  std::optional<exec::Function> whole_;
  std::optional<exec::Function> count_;
  std::optional<exec::Function> add_;
  std::optional<exec::Function> apply_;
  /// What the parts of a step change: sums, which start each step anew, and the rest, as it was before the step.
  std::vector<std::string> sums_;
  TensorMap before_;
};

}  // namespace bivy::train
