#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace bivy {

/// Some rows of a table, and which they are.
struct Rows {
  Value ids;
  Value values;
};

/// The gradient with respect to one value. What flows back through lookups stays as ids and rows.
class Gradient {
 public:
  explicit Gradient(Value of) : of_(std::move(of)) {}

  void add(const Value& dense);
  void add(const Rows& rows);

  /// Nothing reached the value: the loss does not depend on it.
  bool empty() const { return !dense_ && lookups_.empty(); }
  /// Only lookups reached it.
  bool sparse() const { return !dense_ && !lookups_.empty(); }

  /// A sparse gradient with each touched row once.
  Rows distinct_rows() const;
  /// Any gradient, in the value's own shape.
  Value dense() const;

 private:
  Value of_;
  std::optional<Value> dense_;
  std::vector<Rows> lookups_;
};

/// Adds to the graph the gradients of a scalar with respect to `values`, by reverse accumulation.
std::vector<Gradient> gradients(const Value& loss, const std::vector<Value>& values);

}  // namespace bivy
