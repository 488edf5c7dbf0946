#pragma once

#include "base/tensor.h"

namespace bivy::params {

/// Values, or gradients, of some variables. One that has `ids` is a table, and has only those rows: distinct, rising
/// and int64.
struct Slices {
  TensorMap ids;
  TensorMap values;
};

}  // namespace bivy::params
