#include "cpu/tile_trace.h"

#include <algorithm>
#include <bit>
#include <map>

#include "cpu/tile_math-inl.h"

namespace bivy::cpu {
namespace {

using Code = TileTrace::Code;
using Kind = TileTrace::Operand::Kind;

/// Stands for a vector. What is done with it is written down, and not carried out.
struct Symbol {
  Symbol(TileTrace* in, TileTrace::Operand what) : trace(in), operand(what) {}
  explicit Symbol(float constant) : operand{Kind::Constant, std::bit_cast<uint32_t>(constant)} {}

  TileTrace* trace = nullptr;
  TileTrace::Operand operand;
};

struct Comparison {
  Code code;
  Symbol a;
  Symbol b;
};

// Not all of the operands are constants.
Symbol record(Code code, std::initializer_list<Symbol> operands) {
  TileTrace* const trace = std::ranges::find_if(operands, &Symbol::trace)->trace;
  TileTrace::Instruction& instruction = trace->instructions.emplace_back(code);
  for (const Symbol& symbol : operands) instruction.operands.push_back(symbol.operand);
  return {trace, {Kind::Made, static_cast<uint32_t>(trace->instructions.size() - 1)}};
}

// NOLINTBEGIN(readability-identifier-naming): tile_math-inl.h calls these by Highway's names
Symbol Add(Symbol a, Symbol b) { return record(Code::Add, {a, b}); }
Symbol Sub(Symbol a, Symbol b) { return record(Code::Sub, {a, b}); }
Symbol Mul(Symbol a, Symbol b) { return record(Code::Mul, {a, b}); }
Symbol Div(Symbol a, Symbol b) { return record(Code::Div, {a, b}); }
Symbol Min(Symbol a, Symbol b) { return record(Code::Min, {a, b}); }
Symbol Max(Symbol a, Symbol b) { return record(Code::Max, {a, b}); }
Symbol MulAdd(Symbol a, Symbol b, Symbol c) { return record(Code::MulAdd, {a, b, c}); }
Symbol NegMulAdd(Symbol a, Symbol b, Symbol c) { return record(Code::NegMulAdd, {a, b, c}); }
Symbol Neg(Symbol x) { return record(Code::Xor, {x, Symbol(-0.F)}); }
Symbol Abs(Symbol x) { return record(Code::And, {x, {nullptr, {Kind::Constant, INT32_MAX}}}); }
Comparison Eq(Symbol a, Symbol b) { return {Code::IfEqual, a, b}; }
Comparison Lt(Symbol a, Symbol b) { return {Code::IfLess, a, b}; }
Comparison Le(Symbol a, Symbol b) { return {Code::IfLessEqual, a, b}; }
Symbol IfThenElse(Comparison is, Symbol yes, Symbol no) { return record(is.code, {is.a, is.b, yes, no}); }
// NOLINTEND(readability-identifier-naming)
Symbol subtract_bits(Symbol a, Symbol b) { return record(Code::SubtractBits, {a, b}); }
Symbol bits_up(Symbol x) { return record(Code::BitsUp, {x}); }
Symbol bits_down(Symbol x) { return record(Code::BitsDown, {x}); }
Symbol bits_as_number(Symbol x) { return record(Code::BitsAsNumber, {x}); }

Comparison comparison(Op op, Symbol a, Symbol b) { return (op == Op::Equal ? Eq : op == Op::Less ? Lt : Le)(a, b); }

std::optional<Symbol> result_of(Op op, const std::vector<Symbol>& x) {
  namespace math = HWY_NAMESPACE;
  const Symbol zero(0.F);
  // clang-format off
  switch (op) {
    case Op::StopGradient: return record(Code::Copy, {x[0]});
    case Op::Add: return Add(x[0], x[1]);
    case Op::Sub: return Sub(x[0], x[1]);
    case Op::Mul: return Mul(x[0], x[1]);
    case Op::Div: return Div(x[0], x[1]);
    case Op::Neg: return Neg(x[0]);
    case Op::Abs: return Abs(x[0]);
    case Op::Sqrt: return record(Code::Sqrt, {x[0]});
    case Op::Maximum: return math::keeping_nan(x[0], Max(x[0], x[1]));
    case Op::Minimum: return math::keeping_nan(x[0], Min(x[0], x[1]));
    case Op::Equal: case Op::Less: case Op::LessEqual: return IfThenElse(comparison(op, x[0], x[1]), Symbol(1.F), zero);
    case Op::Select: return IfThenElse(Eq(x[0], zero), x[2], x[1]);
    case Op::Relu: return IfThenElse(Le(x[0], zero), zero, x[0]);
    case Op::Exp: return math::exp(x[0]);
    case Op::Log: return math::any_log(x[0]);
    case Op::Log1p: return math::any_log1p(x[0]);
    case Op::Tanh: return math::tanh(x[0]);
    case Op::Sigmoid: return math::sigmoid(x[0]);
    case Op::Erf: return math::erf(x[0]);
    default: return std::nullopt;
  }
  // clang-format on
}

Symbol result_of(const TileProgram::Formula& formula, std::vector<Symbol> x) {
  using Form = TileProgram::Formula::Kind;
  if (formula.kind == Form::Widen) return record(Code::Widen, {x[0]});
  if (formula.kind == Form::Narrow) return record(Code::Narrow, {x[0]});
  if (formula.kind == Form::Round) return record(Code::Widen, {record(Code::Narrow, {x[0]})});
  const auto known = [&](Op op) {
    const std::optional<Symbol> result = result_of(op, x);
    if (!result) throw InternalError("an op has a formula, but no instructions.");
    return *result;
  };
  if (!formula.inner) return known(formula.op);
  if (formula.op == Op::Select) return IfThenElse(comparison(*formula.inner, x[0], x[1]), x[2], x[3]);
  const Symbol inner = known(*formula.inner);
  x.erase(x.begin(), x.begin() + 2);
  x.insert(x.begin() + formula.place, inner);
  return known(formula.op);
}

// It gives how many there are. A result may take the slot of an operand that it is the last to read.
int assign_slots(std::vector<TileTrace::Instruction>& instructions) {
  std::vector<size_t> last_reader(instructions.size());
  for (size_t at = 0; at < instructions.size(); ++at) {
    for (const auto& [kind, number] : instructions[at].operands) {
      if (kind == Kind::Made) last_reader[number] = at;
    }
  }
  std::vector<size_t> busy_until;
  for (size_t at = 0; at < instructions.size(); ++at) {
    auto vacant = std::ranges::find(busy_until, at);
    if (vacant == busy_until.end()) vacant = std::ranges::find_if(busy_until, [&](size_t until) { return until < at; });
    if (vacant == busy_until.end()) vacant = busy_until.insert(vacant, 0);
    *vacant = last_reader[at];
    instructions[at].slot = static_cast<int>(vacant - busy_until.begin());
  }
  return static_cast<int>(busy_until.size());
}

}  // namespace

bool TileTrace::knows(Op op) {
  TileTrace trial;
  const Symbol x(&trial, {Operand::Kind::Tile, 0});
  return result_of(op, {x, x, x}).has_value();
}

TileTrace::TileTrace(const TileProgram& program, size_t first, size_t end) {
  std::map<int, Operand> made;
  for (const TileProgram::Action& action : std::span(program.actions).subspan(first, end - first)) {
    if (!action.formula) throw InternalError("an action has no formula to trace.");
    std::vector<Symbol> operands;
    for (const int value : action.operands) {
      if (value == TileProgram::kNone) break;
      const Operand::Kind in_memory = program.is_scalar(value) ? Operand::Kind::Scalar : Operand::Kind::Tile;
      operands.emplace_back(this, made.contains(value) ? made.at(value) : Operand(in_memory, value));
    }
    const Operand result = result_of(*action.formula, std::move(operands)).operand;
    made.emplace(action.value, result);
    if (action.output != TileProgram::kNone || program.last_readers[action.value] >= end)
      instructions[result.number].stored_as = action.value;
  }
  slots = assign_slots(instructions);
}

}  // namespace bivy::cpu
