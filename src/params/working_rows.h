#pragma once

#include <optional>

#include "exec/function.h"
#include "keyed/tables.h"
#include "keyed/working_set.h"
#include "net/group.h"
#include "params/cut.h"

namespace bivy::params {

/// Lets a graph from cut_to_working_rows run on keyed tables that this worker holds whole. Each run has copies of the
/// rows that it needs, in variables that are plain tables.
class WorkingRows {
 public:
  /// For computing these outputs. `tables` and `backend` must outlive it.
  WorkingRows(const Cut& cut, const std::vector<std::string>& outputs, keyed::Tables& tables, Backend& backend);

  /// Puts in `variables` the rows that the group's whole batch needs, with the optimizer's state, so that every worker
  /// takes the same step. Gives this worker's rows with each lookup's input added. They last until the next call.
  const TensorMap& load(const TensorMap& rows, int64_t global_rows, net::Group& group, TensorMap& variables);
  /// Once the step has been taken.
  void store(const TensorMap& variables, int64_t step);

  /// As `load`, for this worker alone and not for training.
  const TensorMap& read(const TensorMap& rows, const TensorMap& variables);

 private:
  /// Gathers everyone's keys into the working sets, and feeds their positions.
  void find_positions(const TensorMap& rows, int64_t global_rows, net::Group* group);

  keyed::Tables& tables_;
  std::vector<Lookup> lookups_;
  /// For each lookup, how many keys it has for a row.
  std::vector<int64_t> lengths_;
  TensorMap no_variables_;
  std::optional<exec::Function> keys_of_;
  std::vector<int64_t> gathered_;
  std::map<std::string, keyed::WorkingSet> sets_;
  TensorMap feeds_;
};

}  // namespace bivy::params
