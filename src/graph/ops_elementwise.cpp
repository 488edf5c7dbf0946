#include <algorithm>
#include <cmath>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

Value unary(Op op, const Value& x) { return x.graph().add(op, {x}); }

Value as_value(Op op, const Operand& operand, const Graph& graph, DType dtype) {
  if (const std::optional<Value>& value = operand.value()) return *value;
  const double number = operand.number();
  const bool castable = dtype == DType::Float32 || std::abs(number) < (dtype == DType::Int64 ? 0x1p63 : 0x1p31);
  if (!castable || (dtype != DType::Float32 && Tensor::scalar(dtype, number).at(0) != number)) {
    throw InputError("{}: {} cannot be held as {}. Cast the other operand first.", primitive(op).name, number,
                     name_of(dtype));
  }
  return graph.scalar(number, dtype);
}

Value add_broadcasting(Op op, std::vector<Value> inputs) {
  Shape shape(std::ranges::max(inputs, {}, &Value::rank).rank(), 1);
  for (const Value& input : inputs) {
    auto joint = shape.end() - input.rank();
    for (const Dim& dim : input.shape()) {
      if (*joint == 1) *joint = dim;
      // Shapes that clash go to the primitive as they are, for its message.
      if (dim != *joint++ && dim != 1) return input.graph().add(op, inputs);
    }
  }
  for (Value& input : inputs) input = ops::broadcast(input, shape);
  return inputs[0].graph().add(op, inputs);
}

Value binary(Op op, const Operand& a, const Operand& b) {
  const std::optional<Value>& like = a.value() ? a.value() : b.value();
  if (!like) throw InputError("{}: at least one operand must be a value of a graph.", primitive(op).name);
  return add_broadcasting(
      op, {as_value(op, a, like->graph(), like->dtype()), as_value(op, b, like->graph(), like->dtype())});
}

}  // namespace

Value operator-(const Value& x) { return unary(Op::Neg, x); }
Value operator+(const Operand& a, const Operand& b) { return binary(Op::Add, a, b); }
Value operator-(const Operand& a, const Operand& b) { return binary(Op::Sub, a, b); }
Value operator*(const Operand& a, const Operand& b) { return binary(Op::Mul, a, b); }
Value operator/(const Operand& a, const Operand& b) { return binary(Op::Div, a, b); }
Value operator<(const Operand& a, const Operand& b) { return binary(Op::Less, a, b); }
Value operator<=(const Operand& a, const Operand& b) { return binary(Op::LessEqual, a, b); }
Value operator>(const Operand& a, const Operand& b) { return b < a; }
Value operator>=(const Operand& a, const Operand& b) { return b <= a; }

namespace ops {

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : x.graph().add(Op::Cast, {x}, {{"dtype", dtype}});
}

Value stop_gradient(const Value& x) { return unary(Op::StopGradient, x); }
Value abs(const Value& x) { return unary(Op::Abs, x); }
Value relu(const Value& x) { return unary(Op::Relu, x); }
Value floor(const Value& x) { return unary(Op::Floor, x); }
Value exp(const Value& x) { return unary(Op::Exp, x); }
Value log(const Value& x) { return unary(Op::Log, x); }
Value log1p(const Value& x) { return unary(Op::Log1p, x); }
Value sqrt(const Value& x) { return unary(Op::Sqrt, x); }
Value square(const Value& x) { return x * x; }
Value tanh(const Value& x) { return unary(Op::Tanh, x); }
Value sigmoid(const Value& x) { return unary(Op::Sigmoid, x); }
Value erf(const Value& x) { return unary(Op::Erf, x); }
Value sin(const Value& x) { return unary(Op::Sin, x); }
Value cos(const Value& x) { return unary(Op::Cos, x); }
Value atan(const Value& x) { return unary(Op::Atan, x); }
Value quotient(const Operand& a, const Operand& b) { return binary(Op::Quotient, a, b); }
Value pow(const Operand& base, const Operand& exponent) { return binary(Op::Pow, base, exponent); }
Value maximum(const Operand& a, const Operand& b) { return binary(Op::Maximum, a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary(Op::Minimum, a, b); }
Value equal(const Operand& a, const Operand& b) { return binary(Op::Equal, a, b); }

// Not minimum(maximum()), whose gradient would be halved at the bounds.
Value clamp(const Value& x, const Operand& low, const Operand& high) {
  return where(x < low, low, where(x > high, high, x));
}

Value where(const Value& condition, const Operand& yes, const Operand& no) {
  const std::optional<Value>& like = yes.value() ? yes.value() : no.value();
  const DType dtype = like ? like->dtype() : DType::Float32;
  return add_broadcasting(Op::Select, {condition, as_value(Op::Select, yes, condition.graph(), dtype),
                                       as_value(Op::Select, no, condition.graph(), dtype)});
}

Value random_uniform(const Value& key, const Shape& shape) {
  if (shape.empty()) return binary(Op::Random, 0, key);
  // Row and column are counted apart, so that a worker makes only its own rows' positions.
  const Graph& graph = key.graph();
  const Value row_start = iota(graph, shape[0]) * graph.add(Op::Extent, {}, {{"shape", Shape{product(shape, 1)}}});
  const Value position = expand_dims(row_start, 1) + iota(graph, product(shape, 1));
  return reshape(binary(Op::Random, position, key), shape);
}

}  // namespace ops
}  // namespace bivy
