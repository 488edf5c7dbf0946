#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace bivy {

/// An operand of an elementwise op: a value, or a plain number that takes the other operand's type.
class Operand {
 public:
  Operand(const Value& value) : value_(value) {}
  Operand(double number) : number_(number) {}

  const std::optional<Value>& value() const { return value_; }
  double number() const { return number_; }

 private:
  std::optional<Value> value_;
  double number_ = 0;
};

// Elementwise ops broadcast as NumPy's do, but never change a type unasked.
Value operator-(const Value& x);
Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);

/// Ways to add to a graph. A negative axis counts from the last.
namespace ops {

Value cast(const Value& x, DType dtype);
Value stop_gradient(const Value& x);
Value abs(const Value& x);
Value relu(const Value& x);
Value floor(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value sqrt(const Value& x);
Value square(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value erf(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value atan(const Value& x);
/// Of integers, rounded towards zero. Dividing by zero gives 0.
Value quotient(const Operand& a, const Operand& b);
Value pow(const Operand& base, const Operand& exponent);
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
Value clamp(const Value& x, const Operand& low, const Operand& high);
Value equal(const Operand& a, const Operand& b);
Value where(const Value& condition, const Operand& yes, const Operand& no);

Value zeros(const Graph& graph, const Type& type);
Value zeros_like(const Value& x);
/// 0, 1, ..., length - 1, as int64.
Value iota(const Graph& graph, const Dim& length);
/// A length as a float32 scalar. For the batch, it counts all the workers' rows.
Value extent(const Graph& graph, const Dim& length);
/// Uniform in [0, 1). Each element is a function of `key`, an int64 scalar, and of its position in the global batch.
Value random_uniform(const Value& key, const Shape& shape);

/// One length may be -1, for whatever is left.
Value reshape(const Value& x, Shape shape);
Value expand_dims(const Value& x, int64_t axis);
Value broadcast(const Value& x, const Shape& shape);
Value transpose(const Value& x, const Extents& order);
Value swap_axes(const Value& x, int64_t a, int64_t b);
Value slice(const Value& x, int64_t axis, const Dim& start, const Dim& length, int64_t step = 1);
Value pad(const Value& x, int64_t axis, const Dim& before, const Dim& after);
Value concat(const std::vector<Value>& parts, int64_t axis);

Extents all_axes(const Shape& shape);
Value sum(const Value& x, const Extents& axes, bool keep_axes = false);
Value max(const Value& x, const Extents& axes, bool keep_axes = false);
Value mean(const Value& x, const Extents& axes, bool keep_axes = false);
Value sum(const Value& x);
Value mean(const Value& x);
/// Of matrices, or of stacks of them, which broadcast.
Value matmul(const Value& a, const Value& b);
/// The shortest x that brings `a @ x` closest to `b`, for a matrix or a stack of them. `b` may lack its last axis.
Value lstsq(const Value& a, const Value& b);

/// How a kernel moves over each axis of space. An empty list stands for ones, or for no padding.
struct Window {
  Extents strides;
  Extents dilations;
  Extents before;
  Extents after;

  /// With every list filled in, for `axes` axes of space.
  Window completed(size_t axes) const;
};

/// Of [batch, space..., channels] with a weight of [outputs, channels / groups, kernel...].
Value convolution(const Value& x, const Value& weight, const Window& window, int64_t groups = 1);
/// Its transpose: from a tensor shaped like its output to one of `shape`, which is that of its input.
Value convolution_input(const Value& y, const Value& weight, const Shape& shape, const Window& window,
                        int64_t groups = 1);

/// The int64 positions that sort the last axis: rising, stable, and with NaN last.
Value argsort(const Value& x);

/// NumPy's take. The first `batch_axes` axes of `table` and `ids` go together, so that each row picks its own.
Value take(const Value& table, const Value& ids, int64_t axis = 0, int64_t batch_axes = 0);
Value scatter_add(const Value& table, const Value& ids, const Value& updates, int64_t axis = 0, int64_t batch_axes = 0);
Value scatter_set(const Value& table, const Value& ids, const Value& updates, int64_t axis = 0, int64_t batch_axes = 0);

struct Distinct {
  Value ids;
  /// take(ids, positions) gives the original back.
  Value positions;
};
Distinct unique(const Value& ids);

/// Gives `value`, which is `variable`'s from the end of the step on.
Value assign(const Value& variable, const Value& value);
/// Gives `x`, and makes whatever needs it run `effects` too.
Value after(const Value& x, const std::vector<Value>& effects);
/// `variable` as it stands once `effects` have happened.
Value read_after(const Value& variable, const std::vector<Value>& effects);

}  // namespace ops
}  // namespace bivy
