// Ops that combine elements: along axes, in matrix products, and across workers.
#include <algorithm>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;
using B = const Backward&;

// The maximum of nothing is the type's lowest value.
Types reduction(const Draft& d) {
  Type result = d.in(0);
  const size_t axis = d.index("axis", result.shape.size());
  std::fill_n(&result.shape[axis], d.index("count", result.shape.size() - axis + 1), 1);
  return {result};
}

Types sum(const Draft& d) {
  d.require(d.in(0).dtype != DType::Bool, "it needs numbers");
  return reduction(d);
}

// Ties share the gradient.
Value max_gradient(B b) {
  const Value winners = ops::cast(ops::equal(b.x(), b.y), DType::Float32);
  return winners * (b.dy / b.y.graph().add(Op::Sum, {winners}, b.y.node().attributes));
}

Types matrix_product(const Draft& d) {
  const Shape& a = d.in(0).shape;
  const Shape& b = d.in(1).shape;
  d.require(d.in(0).dtype == DType::Float32 && d.in(1).dtype == DType::Float32, "it needs float32");
  d.require(a.size() >= 2 && a.size() == b.size() && std::equal(a.begin(), a.end() - 2, b.begin()),
            "it needs two matrices, or two stacks of the same shape");
  d.require(a.back() == b[b.size() - 2], "the first must have as many columns as the second has rows");
  Shape shape = a;
  shape.back() = b.back();
  return {{DType::Float32, shape}};
}

Value matmul_gradient(B b) {
  const Value other = ops::swap_axes(b.x(1 - b.wanted), -1, -2);
  return b.wanted == 0 ? ops::matmul(b.dy, other) : ops::matmul(other, b.dy);
}

Types all_reduce(const Draft& d) {
  const auto& kind = d.node.get<std::string>("reduction");
  d.require(kind == "sum" || kind == "max", "the reduction must be sum or max");
  return {d.in(0)};
}

// Joins the workers' shares of the batch along the first axis.
Types all_gather(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  const Shape& share = d.in(0).shape;
  d.require(
      !shape.empty() && shape.size() == share.size() && std::equal(shape.begin() + 1, shape.end(), share.begin() + 1),
      "a share may differ from the whole only along the first axis");
  return {{d.in(0).dtype, shape}};
}

}  // namespace

std::vector<Primitive> reducing_primitives() {
  return {
      {Op::Sum, "sum", Form::Reduction, 1, sum, [](B b) { return ops::broadcast(b.dy, b.x().shape()); }},
      {Op::Max, "max", Form::Reduction, 1, reduction, max_gradient},
      {Op::Matmul, "matmul", Form::Other, 2, matrix_product, matmul_gradient},
      // Only the compiler inserts these, after gradients have been taken.
      {Op::AllReduce, "all_reduce", Form::Collective, 1, all_reduce},
      {Op::AllGather, "all_gather", Form::Collective, 1, all_gather},
  };
}

}  // namespace bivy
