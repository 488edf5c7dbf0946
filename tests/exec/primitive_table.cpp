#include "exec/primitive_table.h"

#include "graph/control.h"

namespace bivy::testing {
namespace {

using namespace ops;
using T = Trial&;
using D = DType;

const Dim kRows = kBatch;

template <Op kOp, int kLow = -2>
Value unary(T t, D d) {
  return t.graph.add(kOp, {t.input({kRows}, d, kLow, kLow + 4)});
}

// With two vectors, and with a scalar on either side.
template <Op kOp, int kLow = -2>
Value binary(T t, D d) {
  const Value a = t.input({kRows}, d, kLow, kLow + 4);
  const Value b = t.input({kRows}, d, kLow, kLow + 4);
  const Value scalar = broadcast(t.input({}, d, kLow, kLow + 4), {kRows});
  t.fetches = {t.graph.add(kOp, {a, scalar}), t.graph.add(kOp, {scalar, b}), t.graph.add(kOp, {a, a})};
  return t.graph.add(kOp, {a, b});
}

template <D kTo>
Value converted(T t, D d) {
  return t.graph.add(Op::Cast, {t.input({kRows}, d, -9, 9)}, {{"dtype", kTo}});
}

// Over every choice of axes. Rounding decides whether a sum of extremes overflows, so sums get none in float.
template <Value (*kReduce)(const Value&, const Extents&, bool)>
Value reduced(T t, D d) {
  if (d == D::Float32 && kReduce != &max) t.extreme = false;
  const Value x = t.input({2, kRows, t.batch > 1000 ? 1 : 19}, d);
  for (const Extents& axes : std::vector<Extents>{{0}, {2}, {0, 1}, {1, 2}, {0, 2}, {0, 1, 2}}) {
    t.fetches.push_back(kReduce(x, axes, false));
  }
  t.fetches.push_back(kReduce(t.input({kRows, 3}, d), {0}, true));
  return kReduce(x, {1}, false);
}

Value tame(T t, const Shape& shape, D d = D::Float32) {
  t.extreme = t.extreme && d != D::Float32;
  return t.input(shape, d);
}

Value turned(T t, const Shape& shape) { return swap_axes(tame(t, shape), -1, -2); }

Value weight_of_convolution(T t, D /*d*/) {
  const Value x = tame(t, {kRows, 3, 1});
  Attributes attributes = convolution(x, zeros(t.graph, {D::Float32, {1, 1, 2}}), {}).node().attributes;
  attributes["shape"] = Shape{1, 1, 2};
  return t.graph.add(Op::ConvolutionWeight, {x, tame(t, {kRows, 2, 1})}, attributes);
}

// Slices of one tensor that repeat, overlap, leave gaps and cut different axes. Their gradients are joined.
Value many_slices(T t, D d) {
  const Value x = tame(t, {t.batch > 1000 ? Dim(2) : kRows, 7, 2}, d);
  return concat({slice(x, 1, 1, 2), slice(x, 1, 4, 1), -slice(x, 1, 1, 2), slice(x, 1, 2, 3), slice(x, 1, 0, 2, 3),
                 concat({slice(x, 2, 1, 1), slice(x, 2, 0, 1)}, 2)},
                1);
}

// So are those of a matrix that many products share, whether they transpose it or not.
Value many_products(T t, D d) {
  const Value weight = tame(t, {2, 2}, d);
  const Value first = matmul(tame(t, {kRows, 2}), swap_axes(weight, 0, 1));
  return matmul(sin(matmul(sin(first), weight)), weight) + matmul(tame(t, {1, 2}), swap_axes(weight, 0, 1));
}

// The diagonal keeps it far from singular.
template <int64_t kHeight, int64_t kWidth>
Value solved(T t, D /*d*/) {
  const Value diagonal = equal(expand_dims(iota(t.graph, kHeight), 1), iota(t.graph, kWidth));
  return lstsq(tame(t, {kRows, kHeight, kWidth}) + (8 * cast(diagonal, D::Float32)), tame(t, {kRows, kHeight, 2}));
}

Value mapped(T t, D /*d*/) {
  const Value weight = tame(t, {2, 3});
  return map_fn([&](const Value& row) { return sin(sum(weight * row, {1})); }, tame(t, {kRows, 3}));
}

template <bool kReverse>
Value scanned(T t, D /*d*/) {
  const Value decay = tame(t, {2});
  const auto next = [&](const Value& state, const Value& item) { return sin((0.3 * decay * state) + item); };
  return scan(next, tame(t, {kRows, 2}), tame(t, {2}), kReverse);
}

template <bool kCondition>
Value branched(T t, D /*d*/) {
  const Value x = tame(t, {kRows, 2});
  const Value y = tame(t, {2});
  return cond(kCondition ? sum(y) < 9 : sum(y) > 9, [&] { return sin(x) * y; }, [&] { return x * x; });
}

Value stored(T t, D d) { return t.graph.variable({"v", {3}, init::Uniform{9}, d}); }

}  // namespace

// NOLINTNEXTLINE(readability-function-cognitive-complexity): a table
const std::vector<Row>& primitive_table() {
  static const std::vector<D> kFloat = {D::Float32};
  static const std::vector<D> kWhole = {D::Int32, D::Int64};
  static const std::vector<D> kNumber = {D::Float32, D::Int32, D::Int64};
  static const std::vector<D> kAny = {D::Float32, D::Int32, D::Int64, D::Bool};
  // clang-format off
  static const std::vector<Row> kTable = {
    {Op::Input, kAny, [](T t, D d) { return t.input({kRows}, d); }},
    {Op::Constant, kAny, [](T t, D d) { return t.graph.scalar(1, d); }},
    {Op::Read, kAny, stored},
    {Op::Read, kAny, [](T t, D d) { return read_after(stored(t, d), {assign(stored(t, d), t.graph.constant({d, {3}}))}); }},
    {Op::Assign, kAny, [](T t, D d) { return assign(stored(t, d), t.input({3}, d)); }},
    {Op::Iota, {D::Int64}, [](T t, D d) { return t.input({kRows}, d) + iota(t.graph, kRows); }},
    {Op::Extent, kFloat, [](T t, D d) { return t.input({kRows}, d) * extent(t.graph, kRows * 3 + 1); }},
    {Op::Cast, kAny, converted<D::Bool>},
    {Op::Cast, kAny, converted<D::Int32>},
    {Op::Cast, kAny, converted<D::Int64>},
    {Op::Cast, kAny, converted<D::Float32>},
    {Op::StopGradient, kAny, unary<Op::StopGradient>},
    {Op::Neg, kNumber, unary<Op::Neg>},
    {Op::Abs, kNumber, unary<Op::Abs>},
    {Op::Relu, kFloat, unary<Op::Relu>},
    {Op::Floor, kFloat, unary<Op::Floor>},
    {Op::Exp, kFloat, unary<Op::Exp>},
    {Op::Log, kFloat, unary<Op::Log, 0>},
    {Op::Log1p, kFloat, unary<Op::Log1p, -1>},
    {Op::Sqrt, kFloat, unary<Op::Sqrt, 0>},
    {Op::Tanh, kFloat, unary<Op::Tanh>},
    {Op::Sigmoid, kFloat, unary<Op::Sigmoid>},
    {Op::Erf, kFloat, unary<Op::Erf>},
    {Op::Sin, kFloat, unary<Op::Sin>},
    {Op::Cos, kFloat, unary<Op::Cos>},
    {Op::Atan, kFloat, unary<Op::Atan>},
    {Op::Add, kNumber, binary<Op::Add>},
    {Op::Sub, kNumber, binary<Op::Sub>},
    {Op::Mul, kNumber, binary<Op::Mul>},
    {Op::Div, kFloat, binary<Op::Div, 1>},
    {Op::Quotient, kWhole, binary<Op::Quotient>},
    {Op::Pow, kFloat, binary<Op::Pow, 0>},
    {Op::Maximum, kAny, binary<Op::Maximum>},
    {Op::Minimum, kAny, binary<Op::Minimum>},
    {Op::Equal, kAny, binary<Op::Equal>},
    {Op::Less, kAny, binary<Op::Less>},
    {Op::LessEqual, kAny, binary<Op::LessEqual>},
    {Op::Random, {D::Int64}, binary<Op::Random>},
    {Op::Random, {D::Int64}, [](T t, D d) { return random_uniform(t.input({}, d), t.input({2, kRows}).shape()); }},
    {Op::Select, kAny, [](T t, D d) { return where(t.input({kRows}, D::Bool), t.input({kRows}, d), t.input({kRows}, d)); }},
    {Op::Select, kAny, [](T t, D d) { return where(t.input({}, D::Bool), t.input({}, d), t.input({kRows}, d)); }},
    {Op::Reshape, kAny, [](T t, D d) { return reshape(t.input({kRows, 2}, d), {-1, 1}); }},
    {Op::Reshape, kAny, [](T t, D d) { return reshape(swap_axes(t.input({kRows, 2}, d), 0, 1), {kRows, 2}); }},
    {Op::Broadcast, kAny, [](T t, D d) { return broadcast(t.input({kRows, 1}, d), {2, kRows, 2}); }},
    {Op::Transpose, kAny, [](T t, D d) { return transpose(t.input({kRows, 2, 2}, d), {2, 0, 1}); }},
    {Op::Slice, kAny, [](T t, D d) { return slice(t.input({kRows, 4}, d), 1, 1, 2, 2); }},
    {Op::Slice, kAny, [](T t, D d) { return slice(reshape(t.input({kRows, 2}, d), {-1}), 0, 1, kRows, 2); }},
    {Op::Slice, kFloat, many_slices},
    {Op::Pad, kAny, [](T t, D d) { return pad(t.input({kRows, 2}, d), 1, 1, 0); }},
    {Op::Pad, kAny, [](T t, D d) { return pad(t.input({kRows}, d), 0, 2, 1); }},
    {Op::Concat, kAny, [](T t, D d) { return concat({t.input({kRows, 2}, d), t.input({kRows, 0}, d), t.input({kRows, 1}, d)}, 1); }},
    {Op::Concat, kAny, [](T t, D d) { return concat({t.input({kRows}, d), t.input({kRows}, d)}, 0); }},
    {Op::Sum, kNumber, reduced<sum>},
    {Op::Max, kAny, reduced<max>},
    {Op::Matmul, kFloat, [](T t, D) { return matmul(tame(t, {kRows, 3}), tame(t, {3, 5})); }},
    {Op::Matmul, kFloat, [](T t, D) { return matmul(turned(t, {kRows, 3}), tame(t, {kRows, 1})); }},
    {Op::Matmul, kFloat, [](T t, D) { return matmul(turned(t, {2, 3}), turned(t, {kRows, 2})); }},
    {Op::Matmul, kFloat, [](T t, D) { return matmul(tame(t, {2, 1, 2, 3}), turned(t, {2, std::min<int64_t>(t.batch, 99), 3})); }},
    {Op::Matmul, kFloat, [](T t, D) { return matmul(tame(t, {kRows, 1, 2}), tame(t, {kRows, 2, 2})); }},
    {Op::Matmul, kFloat, many_products},
    // The compiler adds these two on several workers.
    {Op::AllReduce, kNumber, [](T t, D d) { return sum(tame(t, {kRows}, d)); }},
    {Op::AllGather, kAny, [](T t, D d) { return take(t.input({kRows}, d), t.ids({kRows}, kRows)); }},
    {Op::Take, kAny, [](T t, D d) { return take(t.input({7, 3}, d), t.ids({kRows}, 7, D::Int64)); }},
    {Op::Take, kAny, [](T t, D d) { return take(t.input({2, 7}, d), t.ids({kRows}, 7), 1); }},
    {Op::Take, kAny, [](T t, D d) { return take(t.input({kRows, 3}, d), t.ids({kRows}, 3), 1, 1); }},
    {Op::ScatterAdd, kNumber, [](T t, D d) { return scatter_add(tame(t, {7, 3}, d), t.ids({kRows}, 7), tame(t, {kRows, 3}, d)); }},
    {Op::ScatterAdd, kNumber, [](T t, D d) { return scatter_add(tame(t, {kRows, 3}, d), t.ids({kRows, 2}, 3), tame(t, {kRows, 2}, d), 1, 1); }},
    {Op::ScatterSet, kAny, [](T t, D d) { return scatter_set(t.input({kRows, 3}, d), t.ids({kRows}, 3), t.input({kRows}, d), 1, 1); }},
    {Op::ScatterSet, kAny, [](T t, D d) { return scatter_set(t.input({7, 3}, d), t.ids({kRows}, 7), t.input({kRows, 3}, d)); }},
    {Op::Unique, kWhole, [](T t, D d) { return unique(t.input({kRows}, d)).ids; }},
    {Op::Unique, kWhole, [](T t, D d) { return unique(t.ids({kRows}, kRows, d)).positions; }},
    {Op::Argsort, kAny, [](T t, D d) { return argsort(t.input({kRows, 3}, d)); }},
    {Op::Argsort, kAny, [](T t, D d) { return argsort(t.input({kRows}, d)); }},
    {Op::Lstsq, kFloat, solved<3, 2>},
    {Op::Lstsq, kFloat, solved<2, 3>},
    {Op::Argument, kFloat, mapped},
    {Op::Scan, kFloat, scanned<false>},
    {Op::Scan, kFloat, scanned<true>},
    {Op::Cond, kFloat, branched<true>},
    {Op::Cond, kFloat, branched<false>},
    // convolution_test.cpp has the many shapes of these three.
    {Op::Convolution, kFloat, [](T t, D) { return convolution(tame(t, {kRows, 3, 1}), tame(t, {2, 1, 2}), {}); }},
    {Op::ConvolutionInput, kFloat, [](T t, D) { return convolution_input(tame(t, {kRows, 2, 1}), tame(t, {1, 1, 2}), {kRows, 3, 1}, {}); }},
    {Op::ConvolutionWeight, kFloat, weight_of_convolution},
  };
  // clang-format on
  return kTable;
}

}  // namespace bivy::testing
