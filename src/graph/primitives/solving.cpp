#include <algorithm>

#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// x = pinv(a) b, for each of a stack of [m, n] and [m, k].
std::vector<Type> lstsq(const Draft& d) {
  const Shape& a = d.in(0).shape;
  Shape x = d.in(1).shape;
  d.require(d.in(0).dtype == DType::Float32 && d.in(1).dtype == DType::Float32, "it needs float32");
  d.require(a.size() >= 2 && a.size() == x.size() && std::equal(a.begin(), a.end() - 1, x.begin()),
            "it needs matrices, or stacks of them, with equally many rows");
  x[x.size() - 2] = a.back();
  return {{DType::Float32, x}};
}

// Golub and Pereyra (1973), which holds wherever a's rank does not change. With P = pinv(a):
// db = P' dx, and da = -db x' + (b - a x) (P db)' + (P' x) (dx - a' db)'.
Value lstsq_gradient(const Backward& b) {
  using namespace ops;
  const auto turned = [](const Value& matrix) { return swap_axes(matrix, -1, -2); };
  const Value a = b.x(0);
  Value db = ops::lstsq(turned(a), b.dy);
  if (b.wanted == 1) return db;
  return matmul(b.x(1) - matmul(a, b.y), turned(ops::lstsq(a, db))) - matmul(db, turned(b.y)) +
         matmul(ops::lstsq(turned(a), b.y), turned(b.dy - matmul(turned(a), db)));
}

}  // namespace

std::vector<Primitive> solving_primitives() { return {{Op::Lstsq, "lstsq", Form::Other, 2, lstsq, lstsq_gradient}}; }

}  // namespace bivy
