#include "onnx/export/elementwise.h"

#include "base/text.h"
#include "graph/primitives/primitive.h"

namespace bivy::onnx::exporting {
namespace {

// Those that mean the same in ONNX.
const char* counterpart(Op op) {
  // clang-format off
  switch (op) {
    case Op::Neg: return "Neg";
    case Op::Abs: return "Abs";
    case Op::Relu: return "Relu";
    case Op::Floor: return "Floor";
    case Op::Exp: return "Exp";
    case Op::Log: return "Log";
    case Op::Sqrt: return "Sqrt";
    case Op::Tanh: return "Tanh";
    case Op::Sigmoid: return "Sigmoid";
    case Op::Sin: return "Sin";
    case Op::Cos: return "Cos";
    case Op::Atan: return "Atan";
    case Op::Add: return "Add";
    case Op::Sub: return "Sub";
    case Op::Mul: return "Mul";
    case Op::Div: return "Div";
    case Op::Pow: return "Pow";
    default: return nullptr;
  }
  // clang-format on
}

// ONNX leaves NaN, and floats that are out of range, undefined.
Wire converted(const Wire& x, DType to) {
  const Element element = element_of(to);
  if (x.element != Element::Float32 || !is_integer(to)) return cast(x, element);
  const double limit = to == DType::Int32 ? 0x1p31 : 0x1p63;
  const Wire lowest = x.builder->numbers({-limit}, {}, element);
  const Wire inside = cast(where(emit("Abs", {x}) < limit, x, 0), element);
  return where(limit <= x, -1 - lowest, where(x <= -limit, lowest, inside));
}

// Dividing by (1 + x) - 1 undoes the rounding of 1 + x.
Wire log_one_plus(const Wire& x) {
  const Wire sum = x + 1;
  const Wire rough = emit("Log", {sum});
  return where(equal(sum, 1), x, where(1 < x, rough, rough * (x / (sum - 1))));
}

// ONNX Runtime's Erf loses NaN. The second operand is NaN, or else too low to count.
Wire error_function(const Wire& x) {
  return emit("Max", {emit("Erf", {x}), emit("Min", {x, x.builder->numbers({-1}, {}, x.element)})});
}

// Dividing by 0, or the lowest integer by -1, would stop the runtime's process.
Wire quotient(const Wire& a, const Wire& b) {
  const Wire trivial = equal(b, 0) | equal(b, -1);
  return where(trivial, a * b, a / where(trivial, 1, b));
}

Wire extreme(const Wire& a, const Wire& b, bool larger) {
  if (a.element == Element::Bool) return larger ? a | b : a & b;
  // ONNX Runtime 1.24 has Max and Min wrong for int64 beyond 32 bits.
  if (a.element == Element::Int64) return where(larger ? a < b : b < a, b, a);
  return emit(larger ? "Max" : "Min", {a, b});
}

Wire ordered(const Wire& x) { return x.element == Element::Bool ? cast(x, Element::Int32) : x; }

}  // namespace

Wire elementwise(const Node& node, const std::vector<Wire>& in) {
  if (const char* type = counterpart(node.op)) return emit(type, in);
  switch (node.op) {
    case Op::Cast:
      return converted(in[0], node.types[0].dtype);
    case Op::StopGradient:
      return in[0];
    case Op::Log1p:
      return log_one_plus(in[0]);
    case Op::Erf:
      return error_function(in[0]);
    case Op::Quotient:
      return quotient(in[0], in[1]);
    case Op::Maximum:
    case Op::Minimum:
      return extreme(in[0], in[1], node.op == Op::Maximum);
    case Op::Equal:
      return equal(in[0], in[1]);
    case Op::Less:
      return ordered(in[0]) < ordered(in[1]);
    case Op::LessEqual:
      return ordered(in[0]) <= ordered(in[1]);
    case Op::Select:
      return where(in[0], in[1], in[2]);
    default:
      refuse(node);
  }
}

void refuse(const Node& node) {
  throw InputError("the model cannot be exported: it uses {}{} to predict, and that has no counterpart in ONNX.",
                   primitive(node.op).name, node.scope.empty() ? "" : " in " + quote(node.scope));
}

}  // namespace bivy::onnx::exporting
