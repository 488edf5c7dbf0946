#pragma once

#include "models/forward.h"

namespace bivy::models {

/// A model's results for each row, from weights that will not change. What follows from those alone is worked out once.
class Inference {
 public:
  /// `weights` has every variable. `backend` must outlive this.
  Inference(const Graph& graph, TensorMap weights, Backend& backend);

  Forward& forward() { return *forward_; }
  /// Whether a row's results may depend on the other rows that are run with it.
  bool mixes_rows() const { return mixes_rows_; }

 private:
  TensorMap no_variables_;
  bool mixes_rows_ = true;
  std::optional<Forward> forward_;
};

}  // namespace bivy::models
