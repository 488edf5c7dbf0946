// Ops that work along axes: folds, orders, softmax and products of matrices.
#include "nn/activations.h"
#include "nn/arrays.h"
#include "nn/axes.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

template <Value (*Fold)(const Value&, const Extents&, bool)>
Results reduce(C c) {
  Extents axes = resolve(c.integers_or_input("axes", 1), c.in().rank());
  if (axes.empty() && !c.flag("noop_with_empty_axes")) axes = all_axes(c.in().shape());
  // Bool is folded as 0 and 1. A root or a logarithm of integers comes back as a float.
  const Value x = c.in().dtype() == DType::Bool ? cast(c.in(), DType::Int32) : c.in();
  return cast(Fold(x, axes, c.flag("keepdims")), c.in().dtype());
}

Value average(const Value& x, const Extents& axes, bool keep) {
  if (!is_integer(x.dtype())) return mean(x, axes, keep);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.shape()[axis];
  return quotient(sum(x, axes, keep), cast(length_value(x.graph(), count), x.dtype()));
}

Value l1_norm(const Value& x, const Extents& axes, bool keep) { return sum(abs(x), axes, keep); }

Value sum_of_squares(const Value& x, const Extents& axes, bool keep) { return sum(square(x), axes, keep); }

// Of zeros, the gradient is 0 and not NaN.
Value l2_norm(const Value& x, const Extents& axes, bool keep) {
  const Value total = sum_of_squares(to_float(x), axes, keep);
  return where(equal(total, 0), 0, sqrt(where(equal(total, 0), 1, total)));
}

Value log_sum(const Value& x, const Extents& axes, bool keep) { return log(to_float(sum(x, axes, keep))); }

Value soft_maximum(const Value& x, const Extents& axes, bool keep) { return log_sum_exp(to_float(x), axes, keep); }

Value over_norm(const Value& x, const Value& norm) { return x / where(equal(norm, 0), 1, norm); }

Results lp_normalization(C c) {
  require(c.integer("p") == 1 || c.integer("p") == 2, "p must be 1 or 2");
  return over_norm(c.in(), (c.integer("p") == 1 ? l1_norm : l2_norm)(c.in(), {c.axis()}, true));
}

Results normalizer(C c) {
  constexpr std::array kNorms = {max, l1_norm, l2_norm};
  const Value x = to_float(c.in());
  return {Item(over_norm(x, kNorms.at(c.choice("norm", {"MAX", "L1", "L2"}))(x, {-1}, true)), Element::Float32)};
}

template <Value (*Find)(const Value&, int64_t, bool)>
Results position_of(C c) {
  if (!c.flag("select_last_index")) return Find(c.in(), c.axis(), c.flag("keepdims"));
  const Value last = length_value(c.graph(), c.in().shape()[c.axis()] - 1);
  return last - Find(flip(c.in(), c.axis()), c.axis(), c.flag("keepdims"));
}

Results cumulative_sum(C c) {
  const int64_t axis = resolve(c.whole_number(1), c.in().rank());
  const auto turned = [&](const Value& x) { return c.flag("reverse") ? flip(x, axis) : x; };
  Value x = turned(c.in());
  if (c.flag("exclusive")) x = slice(pad(x, axis, 1, 0), axis, 0, x.shape()[axis]);
  return turned(cumsum(x, axis));
}

Results top_k(C c) {
  const int64_t count = c.has(1) ? c.whole_number(1) : c.integer("k");
  const bool descending = !c.given("largest") || c.flag("largest");
  const Value ids = slice(sort_order(c.in(), c.axis(), descending), c.axis(), 0, count);
  return {take_along(c.in(), ids, c.axis()), ids};
}

Value hard_maximum(const Value& x, int64_t axis) {
  const Value positions = axes::along(iota(x.graph(), x.shape()[axis]), axis, x.rank());
  return to_float(equal(positions, argmax(x, axis, true)));
}

// Before opset 13, these take all the axes from `axis` on as one.
template <Value (*Function)(const Value&, int64_t)>
Results over_classes(C c) {
  const int64_t axis = c.axis();
  Shape shape = c.in().shape();
  if (c.version() < 13) {
    shape.erase(shape.begin() + axis + 1, shape.end());
    shape[axis] = product(c.in().shape(), axis);
  }
  const Value x = reshape(c.in(), shape);
  const Value y = Function(x, axis);
  Extents classes_last = all_axes(shape);
  std::rotate(classes_last.begin() + axis, classes_last.begin() + axis + 1, classes_last.end());
  if (Function != hard_maximum) c.workspace().softmax_inputs.emplace(y.port().node, transpose(x, classes_last));
  return reshape(y, c.in().shape());
}

Value matrix_product(const Value& a, const Value& b) {
  if (a.dtype() == DType::Float32 || a.shape().back() != b.shape()[b.rank() - 2]) return matmul(a, b);
  return sum(expand_dims(a, -1) * expand_dims(b, -3), {-2});
}

Results numpy_matmul(C c) {
  const Value& a = c.in(0);
  const Value& b = c.in(1);
  require(a.rank() > 0 && b.rank() > 0, "it cannot multiply scalars");
  Value y = matrix_product(a.rank() == 1 ? expand_dims(a, 0) : a, b.rank() == 1 ? expand_dims(b, 1) : b);
  if (a.rank() == 1) y = axes::without(y, {y.rank() - 2});
  return b.rank() == 1 ? axes::without(y, {y.rank() - 1}) : y;
}

Results gemm(C c) {
  require(c.in(0).rank() == 2 && c.in(1).rank() == 2, "it needs matrices");
  const auto side = [&](size_t input, const char* turned) {
    return c.flag(turned) ? swap_axes(c.in(input), 0, 1) : c.in(input);
  };
  const auto scaled = [&](const Value& x, const char* by) { return c.real(by) == 1 ? x : x * c.real(by); };
  const Value y = scaled(matrix_product(side(0, "transA"), side(1, "transB")), "alpha");
  return c.has(2) && c.real("beta") != 0 ? y + broadcast(scaled(c.in(2), "beta"), y.shape()) : y;
}

constexpr Operator kReducingOperators[] = {
    {"ArgMax", position_of<argmax>},
    {"ArgMin", position_of<argmin>},
    {"CumSum", cumulative_sum},
    {"Einsum", [](C c) -> Results { return einsum(c.text("equation"), c.all()); }},
    {"Gemm", gemm},
    {"Hardmax", over_classes<hard_maximum>},
    {"LogSoftmax", over_classes<nn::log_softmax>},
    {"LpNormalization", lp_normalization},
    {"MatMul", numpy_matmul},
    {"ReduceL1", reduce<l1_norm>},
    {"ReduceL2", reduce<l2_norm>},
    {"ReduceLogSum", reduce<log_sum>},
    {"ReduceLogSumExp", reduce<soft_maximum>},
    {"ReduceMax", [](C c) { return c.in().dtype() == DType::Bool ? reduce<sum>(c) : reduce<max>(c); }},
    {"ReduceMean", reduce<average>},
    {"ReduceMin", reduce<min>},
    {"ReduceProd", reduce<prod>},
    {"ReduceSum", reduce<sum>},
    {"ReduceSumSquare", reduce<sum_of_squares>},
    {"Softmax", over_classes<nn::softmax>},
    {"TopK", top_k},
    {"ai.onnx.ml.Normalizer", normalizer},
};

}  // namespace

std::span<const Operator> reducing_operators() { return kReducingOperators; }

}  // namespace bivy::onnx
