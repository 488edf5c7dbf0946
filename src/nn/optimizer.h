#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "graph/gradient.h"
#include "nn/schedule.h"

// The defaults are PyTorch's. A lazy variable's step, weight decay included, touches only the rows that the batch
// looked up, and under Adam follows SparseAdam.
namespace bivy::optim {

/// Keras differs in where epsilon goes, in that momentum sums steps and not gradients, in that weight decay is always
/// decoupled, and in that the weights' average has no quick start.
enum class Formulas : uint8_t { PyTorch, Keras };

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
  /// Divides by the largest mean square so far.
  bool amsgrad = false;
};

struct Adagrad {
  double eps = 1e-10;
  /// What the sum of squares starts from.
  double initial_sum = 0;
};

struct RmsProp {
  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
  /// Divides by the gradient's deviation, and not by its root mean square.
  bool centered = false;
};

/// Where one parameter differs from the rest.
struct ParameterSettings {
  std::optional<double> rate;
  std::optional<double> weight_decay;
  bool frozen = false;
};

/// A step that is taken in parts, to need less memory.
struct Accumulation {
  /// A target that adds up one part's totals, such as how many labels count. All parts run it before any runs `add`.
  /// It may change buffers as `add` does, so they must be put back in between. Both need kFirstRow (nn/batch_parts.h).
  Value count;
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
  /// Then limits the norm of each parameter's gradient.
  std::optional<double> clip_each_norm;
  /// Then limits the norm of all of them together.
  std::optional<double> clip_norm;
  /// If above 0, each dense parameter also gets a moving average with this decay: see average_of.
  double average = 0;
  /// By name.
  std::map<std::string, ParameterSettings> parameters;
  Formulas formulas = Formulas::PyTorch;

  ParameterSettings settings_of(const std::string& parameter) const;

  /// Adds one training step for every parameter that `loss` depends on. Give the result to a Function as a target.
  Value minimize(const Value& loss) const;
  /// The same from gradients that were worked out elsewhere, each by its parameter's name.
  Value apply(const Graph& graph, const std::map<std::string, Gradient>& gradients) const;
  /// The same in parts. The step is that of the whole batch, unless the loss mixes rows: see nn/batch_parts.h.
  Accumulation accumulate(const Value& loss) const;
};

/// How much one part of a batch counts: what the loss's sum is divided by, if anything, and else the number of rows.
Value weight_of(Value loss);
/// A variable: the rows of the batch that a part belongs to.
inline constexpr const char* kAllRows = "batch/all_rows";
/// The loss of one part of a batch, as an estimate of the whole's. Its terms that are sums over rows are scaled up.
Value as_of_whole_batch(const Value& loss);

/// The name of the variable that holds a parameter's moving average.
std::string average_of(const std::string& parameter);
/// A variable as it would be saved: its moving average, if it has one.
const Tensor& weight_in(const TensorMap& variables, const std::string& name);

}  // namespace bivy::optim
