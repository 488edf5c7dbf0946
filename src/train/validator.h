#pragma once

#include <functional>

#include "data/loader.h"
#include "models/forward.h"
#include "models/score.h"

namespace bivy::train {

/// Scores weights on the validation rows, which the workers divide among themselves.
class Validator {
 public:
  /// `model` must outlive it. `weights` are views: each run sees them as they are then.
  Validator(const models::Model& model, TensorMap weights, data::Cache rows, Backend& backend,
            net::Communicator& group);

  /// Every worker calls this, and all get the same result. `check_in` is called after each batch, and may throw.
  models::Metrics run(const std::function<void()>& check_in);

 private:
  const models::Model& model_;
  net::Communicator& group_;
  TensorMap weights_;
  models::Forward forward_;
  data::Loader loader_;
};

}  // namespace bivy::train
