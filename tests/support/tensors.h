#pragma once

#include "base/tensor.h"

namespace bivy::testing {

/// Every type, with a scalar, an empty tensor and an awkward name among them.
inline TensorMap sample_tensors() {
  return {{"table", Tensor::of<float>({5, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9})},
          {"a \"count\"", Tensor::scalar(DType::Int64, 7)},
          {"ids", Tensor::of<int32_t>({1, 7}, {1, 2, 3, 4, 5, 6, 7})},
          {"mask", Tensor::of<bool>({3}, {true, false, true})},
          {"none", Tensor(DType::Float32, {0, 4})}};
}

}  // namespace bivy::testing
