#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "models/metrics.h"

namespace bivy::train {

/// Turns a worker's share of the validation rows into metrics.
class Scorer {
 public:
  using Outputs = std::vector<std::string>;
  /// Computes `outputs()[which]` with the weights that are being scored. The results last until the next call.
  using Compute = std::function<const TensorMap&(size_t which, const TensorMap& inputs)>;

  Scorer() = default;
  virtual ~Scorer() = default;
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;

  /// Outputs of the model's graph. Those of one list are computed together.
  virtual std::vector<Outputs> outputs() const = 0;

  // For each validation, in this order.

  virtual void begin(const Compute& compute) = 0;
  /// Takes at least one of the cache's rows.
  virtual void add(const TensorMap& rows, const Compute& compute) = 0;
  /// What this worker has added up.
  virtual std::string part() const = 0;
  /// From every worker's part.
  virtual models::Metrics metrics(const std::vector<std::string>& parts) const = 0;
};

}  // namespace bivy::train
