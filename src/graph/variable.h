#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/tensor.h"

namespace bivy {

namespace init {

struct Fill {
  double value = 0;
  friend bool operator==(const Fill&, const Fill&) = default;
};
/// Uniform in [-bound, bound).
struct Uniform {
  double bound = 1;
  friend bool operator==(const Uniform&, const Uniform&) = default;
};
struct Normal {
  double deviation = 1;
  friend bool operator==(const Normal&, const Normal&) = default;
};
/// Random bits, for the keys of random ops.
struct Bits {
  friend bool operator==(const Bits&, const Bits&) = default;
};

}  // namespace init

using Initializer = std::variant<init::Fill, init::Uniform, init::Normal, init::Bits, Tensor>;

/// A tensor that lasts from step to step.
struct Variable {
  enum class Role : uint8_t {
    Parameter,  ///< trained by the optimizer, and saved with the model
    Buffer,     ///< saved with the model but not trained, like batch norm's running mean
    State,      ///< only in checkpoints, like Adam's moments
  };
  enum class Update : uint8_t {
    Dense,  ///< the optimizer steps every row, touched or not
    Lazy,   ///< the optimizer steps only the rows that the batch looked up
  };

  std::string name;
  Extents shape;
  Initializer initializer;
  DType dtype = DType::Float32;
  Role role = Role::Parameter;
  Update update = Update::Dense;

  friend bool operator==(const Variable&, const Variable&) = default;
};

/// The variable's first value. An element depends only on the seed, the variable's name and the element's position.
Tensor initial_value(const Variable& variable, uint64_t seed);
/// Some rows of the same, made without the others.
Tensor initial_rows(const Variable& variable, uint64_t seed, int64_t first, int64_t count);

}  // namespace bivy
