#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "nn/schedule.h"

// The formulas and defaults are PyTorch's. A lazy variable's step, weight decay included, touches only the rows that
// the batch looked up, and under Adam follows SparseAdam.
namespace bivy::optim {

struct Sgd {
  double momentum = 0;
  bool nesterov = false;
};

struct Adam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// AdamW: weight decay shrinks the weights directly, and not by way of the gradient.
  bool decoupled_decay = false;
};

struct Adagrad {
  double eps = 1e-10;
};

struct RmsProp {
  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
};

/// Where one parameter differs from the rest.
struct ParameterSettings {
  std::optional<double> rate;
  std::optional<double> weight_decay;
  bool frozen = false;
};

/// A step that is taken in parts, to need less memory.
struct Accumulation {
  /// A target that adds up one part's gradients.
  Value add;
  /// Takes the step, and gives the loss over all its parts. It needs no feeds.
  Value apply;
};

struct Optimizer {
  std::variant<Sgd, Adam, Adagrad, RmsProp> method;
  double rate = 1e-3;
  Schedule schedule = {};
  double weight_decay = 0;
  /// Limits each element of the gradients.
  std::optional<double> clip_value;
  /// Then limits the norm of all of them together.
  std::optional<double> clip_norm;
  /// If above 0, each dense parameter also gets a moving average with this decay: see average_of.
  double average = 0;
  /// By name.
  std::map<std::string, ParameterSettings> parameters;

  /// Adds one training step for every parameter that `loss` depends on. Give the result to a Function as a target.
  Value minimize(const Value& loss) const;
  /// The same in parts. If the loss is a sum divided by a count, each part weighs as much as its count, which makes the
  /// step that of the whole batch. Otherwise it weighs as much as its rows.
  Accumulation accumulate(const Value& loss) const;
};

/// The name of the variable that holds a parameter's moving average.
std::string average_of(const std::string& parameter);

}  // namespace bivy::optim
