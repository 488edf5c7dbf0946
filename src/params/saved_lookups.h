#pragma once

#include <optional>

#include "exec/function.h"
#include "keyed/saved_table.h"
#include "params/cut.h"

namespace bivy::params {

/// Looks a batch's keys up in a saved model's keyed tables, for the graph that is left when those are cut out.
class SavedLookups {
 public:
  /// For computing these outputs. `backend` must outlive it.
  SavedLookups(const Graph& model, const std::vector<std::string>& outputs, const TensorMap& weights, Backend& backend);

  const Graph& graph() const { return cut_.graph; }
  /// The batch, with each lookup's input added. They last until the next call.
  const TensorMap& feeds(const TensorMap& batch);

 private:
  Cut cut_;
  std::vector<Lookup> lookups_;
  std::vector<keyed::SavedTable> tables_;
  TensorMap no_variables_;
  std::optional<exec::Function> keys_of_;
  TensorMap feeds_;
};

}  // namespace bivy::params
