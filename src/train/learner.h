#pragma once

#include "data/loader.h"
#include "exec/function.h"
#include "models/model.h"
#include "nn/optimizer.h"

namespace bivy::train {

/// A model in training on one worker: its variables, and the compiled step that moves them.
class Learner {
 public:
  /// It adds the optimizer to the model's graph. Variables that `restored` lacks are initialised from the seed.
  Learner(const models::Model& model, const optim::Optimizer& optimizer, TensorMap restored, uint64_t seed,
          Backend& backend, net::Communicator& group);

  /// Takes one step, with all the other workers, and gives its loss.
  double step(const data::Batch& batch);

  /// Everything that a checkpoint needs.
  const TensorMap& variables() const { return variables_; }
  /// The model's weights as they would be saved: their moving averages, where they have them. Each step changes them.
  const TensorMap& weights() const { return weights_; }

 private:
  TensorMap variables_;
  TensorMap weights_;
  exec::Function step_;
};

}  // namespace bivy::train
