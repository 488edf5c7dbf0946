#pragma once

#include <functional>

#include "data/loader.h"
#include "exec/function.h"
#include "models/model.h"
#include "models/score.h"

namespace bivy::train {

/// Scores weights on the validation rows, which the workers divide among themselves.
class Validator {
 public:
  /// `weights` are views: each run sees them as they are then.
  Validator(const models::Model& model, TensorMap weights, data::Cache rows, Backend& backend,
            net::Communicator& group);

  /// Every worker calls this, and all get the same result. `check_in` is called after each batch, and may throw.
  models::Metrics run(const std::function<void()>& check_in);

 private:
  features::Label label_;
  net::Communicator& group_;
  TensorMap weights_;
  data::Loader loader_;
  exec::Function predict_;
};

}  // namespace bivy::train
