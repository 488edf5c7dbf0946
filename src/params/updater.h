#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "exec/function.h"
#include "nn/optimizer.h"
#include "params/slices.h"

namespace bivy::params {

/// The optimizer's half of a step, on the variables that one process holds. A table there may be just some of its
/// rows, with ids that count from the first of those.
class Updater {
 public:
  /// `variables` must outlive it. It leaves clipping by norm to a Clipper.
  Updater(Graph model, optim::Optimizer optimizer, TensorMap& variables, Backend& backend);

  /// Makes the optimizer's state for these variables now, and not at their first step.
  void expect(const std::vector<std::string>& whole);
  /// Whether it has made, or steps, that variable.
  bool uses(const std::string& name) const { return used_.contains(name); }
  /// Takes step number `step` on the scaled sum of the parts' gradients. Buffers take the first part's values.
  /// It passes over tables that are not among its variables.
  void apply(int64_t step, std::span<const ScaledSlices> parts);

 private:
  /// One for each table, and one for all the rest.
  exec::Function& function_for(const std::vector<std::string>& parameters, bool is_table);
  void run(exec::Function& function, const TensorMap& feeds, int64_t step);
  void apply_table(int64_t step, const std::string& table, std::span<const ScaledSlices> parts);
  bool is_parameter(const std::string& name) const;

  Graph model_;
  optim::Optimizer optimizer_;
  TensorMap& variables_;
  Backend& backend_;
  std::set<std::string> used_;
  std::map<std::vector<std::string>, exec::Function> functions_;
};

}  // namespace bivy::params
