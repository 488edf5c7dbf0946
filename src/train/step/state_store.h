#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compile/backend.h"
#include "net/group.h"
#include "train/step/replica.h"

namespace bivy::params {
class WorkingRows;
}

namespace bivy::train {

struct Served;

/// Where the state of training lives, for the life of one group. The loop, the recorder and the validator reach its
/// tensors only through this. Here every worker holds all of it, in its replica. ServerStore puts some or all of it on
/// servers.
class StateStore {
 public:
  /// Gives some rows, with whatever else the graph needs for them. The result lasts until the next call.
  using MakeFeeds = std::function<const TensorMap&(const TensorMap& rows)>;

  /// The first two must outlive it.
  struct Context {
    Replica& replica;
    Backend& backend;
    Graph model;
    /// Whether the best weights are the ones to keep, and not the last.
    bool keeps_best = false;
  };

  explicit StateStore(Context context) : context_(std::move(context)) {}
  virtual ~StateStore() = default;
  StateStore(const StateStore&) = delete;
  StateStore& operator=(const StateStore&) = delete;

  /// The model as a worker runs it.
  virtual const Graph& graph() const { return context_.model; }
  /// For the strategies that use them. Null without servers.
  virtual Served* servers() { return nullptr; }
  /// For a step on keyed tables that this worker holds. Null without those. Call it after `restore`.
  virtual params::WorkingRows* working_rows() { return nullptr; }
  bool keeps_best() const { return context_.keeps_best; }

  // Starting, in this order.

  /// If no worker has the state.
  virtual void restore(const Start& start) { context_.replica.restore(start); }
  /// Call once the strategy has made its variables.
  void find_weights();
  /// Makes the weights as they would be saved equal to those in training. A moving average of no steps is empty.
  void init_moving_averages();
  /// Takes the state of the order's source, with all of the group. `state` is the strategy's.
  virtual void catch_up(const Train& order, const TensorMap& state, net::Group& group);
  /// Whether the state, after catching up, is all of one step.
  virtual bool starts_at_rest(const Train& /*order*/) const { return true; }

  // These are about the step at which the replica is, and training must be at rest.

  /// Brings `weights` up to date, as they would be saved. They were a copy of `own_weights()`.
  virtual void refresh(TensorMap& /*weights*/) {}
  /// Views of those that this worker holds, as they would be saved.
  const TensorMap& own_weights() const { return weights_; }
  /// For computing these outputs of the graph from the weights as they would be saved.
  virtual MakeFeeds feeds_for(const std::vector<std::string>& outputs);
  /// Every worker calls this, since any of them may be the only one to survive.
  virtual void keep_best();
  /// This worker's part of a checkpoint.
  virtual TensorMap own_tensors();
  virtual const keyed::Tables* own_keyed_tables() const { return nullptr; }
  /// Has any servers begin to write their parts of a checkpoint.
  virtual void save_server_shards() {}
  /// Their notes, once they have all finished. Training need not be at rest for this.
  virtual std::optional<std::vector<std::string>> notes_of_servers(bool /*waits*/) {
    return std::vector<std::string>();
  }
  /// The weights of the model that the run gives, with keyed tables empty. They must not outlive this.
  virtual TensorSources kept_weights();

  /// For servers, so far.
  virtual std::chrono::nanoseconds time_waited() const { return {}; }

 protected:
  const Context& context() const { return context_; }
  int64_t step() const { return context_.replica.progress.step; }

 private:
  /// Whether a variable of the replica holds nothing between steps.
  virtual bool is_scratch(const std::string& /*variable*/) const { return false; }

  Context context_;
  TensorMap weights_;
};

}  // namespace bivy::train
