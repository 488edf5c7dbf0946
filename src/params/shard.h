#pragma once

#include <list>
#include <map>
#include <set>

#include "base/tensor_source.h"
#include "keyed/tables.h"
#include "params/clipper.h"
#include "params/keyed_updater.h"
#include "params/layout.h"
#include "params/updater.h"
#include "params/wire.h"

namespace bivy::params {

/// Where training starts.
struct Origin {
  int64_t step = 0;
  /// A checkpoint's, or the first weights. What they lack follows from the seed.
  TensorSources tensors;
  uint64_t seed = 0;
  keyed::Policies policies;
};

/// One server's share of the variables, and the gradients that wait to be applied to it.
///
/// Unless training is asynchronous, a step's gradients wait until a worker says that the step is complete. So a step
/// that a lost worker had pushed to only some servers has changed none, and is simply taken again.
class Shard {
 public:
  /// `layout` must outlive it.
  Shard(const Layout& layout, int server, Pacing::Mode mode, const optim::Optimizer& optimizer, const Origin& origin,
        Backend& backend);

  /// From now on, a push for the waiting step replaces what the last group left of it.
  void regroup() { of_last_group_ = true; }
  /// Applies what is waiting, if it is of a step up to `done`.
  void settle(int64_t done);
  // Where gradients are clipped by norm, these come between a step's last push and its settling. Neither changes a
  // variable, so the step may still be taken again.
  /// The measure of this share of the step's gradients: see Clipper.
  TensorMap measure(int64_t step);
  void set_measure(int64_t step, TensorMap whole);
  /// A part that has come before is ignored.
  void push(const Ticket& ticket, double weight, Slices gradients);

  /// Copies.
  TensorMap pull(const TensorMap& ids, bool with_whole, Reading reading) const;
  void keep_best(int64_t step);
  /// What a checkpoint holds.
  TensorMap tensors() const;
  const keyed::Tables& keyed_tables() const { return keyed_; }

 private:
  struct Pushed {
    double weight = 0;
    Slices gradients;
  };

  std::vector<ScaledSlices> scaled(const std::map<int64_t, Pushed>& parts) const;
  void apply(int64_t step, std::span<const ScaledSlices> parts);
  void drop_waiting();
  const Tensor& read(const std::string& name, Reading reading) const;

  const Layout& layout_;
  Pacing::Mode mode_;
  /// The model's variables that are here, wholly or in part, but for the keyed tables.
  std::vector<std::string> held_;
  TensorMap variables_;
  Updater updater_;
  keyed::Tables keyed_;
  std::list<KeyedUpdater> keyed_updaters_;
  Clipper clipper_;
  /// Of the last step that was measured. Another server may not have applied it yet.
  TensorMap measure_;
  /// The steps that have been applied: all up to one, and some later.
  int64_t applied_through_;
  std::set<int64_t> applied_later_;
  /// The parts of the step after `applied_through_`.
  std::map<int64_t, Pushed> waiting_;
  /// Their sum once it has been measured, and the measure of all the shares.
  std::optional<Slices> sum_;
  std::optional<TensorMap> whole_measure_;
  bool of_last_group_ = false;
  int64_t best_step_ = -1;
};

}  // namespace bivy::params
