#include <fmt/format.h>

#include "graph/primitives/primitive.h"
#include "xla/lowering.h"

namespace bivy::xla {
namespace {

Ssa shifted(Writer& w, const Ssa& x, int64_t bits) { return w.map("shift_right_logical", {x, w.filled(x, bits)}); }

/// The finalisers of base/random.h.
Ssa mixed(Writer& w, Ssa x, const Extents& shifts, const std::vector<uint64_t>& factors) {
  for (size_t round = 0; round < shifts.size(); ++round) {
    x = w.map("xor", {x, shifted(w, x, shifts[round])});
    if (round < factors.size()) x = w.map("multiply", {x, w.filled(x, fmt::to_string(factors[round]))});
  }
  return x;
}

/// Bit for bit what random_float gives.
Ssa random_floats(Writer& w, const Ssa& signed_position, const Ssa& signed_key) {
  const auto mix32 = [&](const Ssa& x) { return mixed(w, x, {16, 13, 16}, {0x85ebca6bU, 0xc2b2ae35U}); };
  const auto low = [&](const Ssa& x) { return w.convert(x, "ui32"); };
  const auto high = [&](const Ssa& x) { return low(shifted(w, x, 32)); };
  const Ssa position = w.convert(signed_position, "ui64");
  const Ssa key = mixed(w, w.convert(signed_key, "ui64"), {30, 27, 31}, {0xbf58476d1ce4e5b9ULL, 0x94d049bb133111ebULL});
  const Ssa first = mix32(w.map("xor", {low(position), low(key)}));
  const Ssa bits = mix32(w.map("add", {w.map("add", {first, high(position)}), high(key)}));
  const Ssa whole = w.convert(shifted(w, bits, 8), "f32");
  return w.map("multiply", {whole, w.filled(whole, "0x33800000")});  // 2^-24
}

Ssa quotient_of(Writer& w, const Ssa& a, const Ssa& b) {
  const Ssa zero = w.filled(a, 0);
  return w.select(w.compare(b, "EQ", zero), zero, w.map("divide", {a, b}));
}

}  // namespace

Ssa lower_elementwise(Writer& w, const Use& use) {
  const Ssas& in = use.in;
  const Ssa& x = in[0];
  // clang-format off
  switch (use.node.op) {
    case Op::Cast: return w.convert(x, element_of(use.node.types[0].dtype));
    case Op::StopGradient: return x;
    case Op::Neg: return w.map("negate", in);
    case Op::Relu: return w.map("maximum", {x, w.filled(x, 0)});
    case Op::Exp: return w.map("exponential", in);
    case Op::Log1p: return w.map("log_plus_one", in);
    case Op::Sigmoid: return w.map("logistic", in);
    case Op::Erf: return w.map("chlo.erf", in);
    case Op::Sin: return w.map("sine", in);
    case Op::Cos: return w.map("cosine", in);
    case Op::Atan: return w.map("atan2", {x, w.filled(x, 1)});
    case Op::Sub: return w.map("subtract", in);
    case Op::Mul: return w.map("multiply", in);
    case Op::Div: return w.map("divide", in);
    case Op::Quotient: return quotient_of(w, x, in[1]);
    case Op::Pow: return w.map("power", in);
    case Op::Equal: return w.compare(x, "EQ", in[1]);
    case Op::Less: return w.compare(x, "LT", in[1]);
    case Op::LessEqual: return w.compare(x, "LE", in[1]);
    case Op::Random: return random_floats(w, x, in[1]);
    default: return w.map(primitive(use.node.op).name, in);  // the rest have our names
  }
  // clang-format on
}

}  // namespace bivy::xla
