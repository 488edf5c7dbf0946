#pragma once

#include <vector>

#include "exec/trial.h"

namespace bivy::testing {

/// One use of a primitive. Every row is checked for its values, on every instruction set and on several workers, and
/// for its gradients.
struct Row {
  Op op;
  std::vector<DType> dtypes;
  /// Adds the use to the trial, on inputs of `dtype` whose lengths follow the trial's batch.
  Value (*build)(Trial&, DType dtype);
};

const std::vector<Row>& primitive_table();

}  // namespace bivy::testing
