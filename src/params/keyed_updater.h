#pragma once

#include <optional>

#include "keyed/table.h"
#include "keyed/working_set.h"
#include "params/updater.h"

namespace bivy::params {

/// The optimizer's half of a step, on a server's share of one keyed table. An Updater takes it, on the working rows.
class KeyedUpdater {
 public:
  /// `table` and `backend` must outlive it.
  KeyedUpdater(keyed::Table& table, Graph model, optim::Optimizer optimizer, Backend& backend)
      : table_(table), model_(std::move(model)), optimizer_(std::move(optimizer)), backend_(backend) {}

  /// See Updater. It evicts even if no part has a gradient for the table.
  void apply(int64_t step, std::span<const ScaledSlices> parts);

 private:
  void make_room(int64_t rows);

  keyed::Table& table_;
  Graph model_;
  optim::Optimizer optimizer_;
  Backend& backend_;
  keyed::WorkingSet set_;
  TensorMap working_;
  std::optional<Updater> updater_;
};

}  // namespace bivy::params
