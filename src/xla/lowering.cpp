#include "xla/lowering.h"

#include "graph/primitives/primitive.h"

namespace bivy::xla {
namespace {

Ssa lower_reduction(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  const bool sums = use.node.op == Op::Sum;
  Ssa x = use.in[0];
  if (const std::optional<Ssa> present = lowering.present(use.shape_in(0))) {
    x = w.select(*present, x, sums ? w.filled(x, 0) : w.lowest(x));
  }
  const int64_t axis = use.node.get<int64_t>("axis");
  const Extents axes = axes_from(axis, axis + use.node.get<int64_t>("count"));
  return w.reshape(w.reduce(sums ? "add" : "maximum", x, axes), lowering.extents(use.node.types[0].shape));
}

Ssa lower_constant(Lowering& lowering, const Tensor& value) {
  constexpr int64_t kMostWritten = 1024;
  if (!lowering.options.passes_constants || value.size() <= kMostWritten) return lowering.w.constant(value);
  return lowering.constants.emplace_back(lowering.w.named({element_of(value.dtype()), value.shape()}), value).first;
}

Ssas lower_node(Lowering& lowering, const Use& use) {
  const Op op = use.node.op;
  const Form form = primitive(op).form;
  if (form == Form::Elementwise) return {lower_elementwise(lowering.w, use)};
  if (form == Form::Reduction) return {lower_reduction(lowering, use)};
  if (form == Form::View || op == Op::Pad || op == Op::Concat) return {lower_layout(lowering, use)};
  switch (op) {
    case Op::Constant:
      return {lower_constant(lowering, use.node.get<Tensor>("value"))};
    case Op::Matmul:
    case Op::Convolution:
    case Op::ConvolutionInput:
    case Op::ConvolutionWeight:
      return {lower_product(lowering, use)};
    case Op::Take:
    case Op::ScatterAdd:
    case Op::ScatterSet:
      return {lower_lookup(lowering, use)};
    case Op::Unique:
      return lower_unique(lowering, use);
    case Op::Argsort:
      return {lower_argsort(lowering, use)};
    case Op::Scan:
      return lower_scan(lowering, use);
    case Op::Cond:
      return lower_cond(lowering, use);
    default:
      throw InputError("StableHLO has no form of {}.", primitive(op).name);
  }
}

}  // namespace

Extents Lowering::extents(const Shape& shape) const {
  Bindings bounds;
  for (const auto& [name, each] : lengths) bounds.emplace(name, each.bound);
  const std::optional<Extents> found = fixed_extents(substitute(shape, bounds));
  if (!found || (!shape.empty() && !fixed_extents({shape.begin() + 1, shape.end()}))) {
    throw InputError(
        "the shape {} does not follow from the inputs' shapes. A length that is known only at run time must be a "
        "tensor's first.",
        to_string(shape));
  }
  return *found;
}

Ssa Lowering::length(const Dim& dim) {
  Ssa sum = w.filled({"i64", {}}, 0);
  for (const auto& [names, coefficient] : dim.terms()) {
    Ssa term = w.filled(sum, coefficient);
    for (const std::string& name : names) term = w.map("multiply", {term, lengths.at(name).length});
    sum = w.map("add", {sum, term});
  }
  return sum;
}

std::optional<Ssa> Lowering::present(const Shape& shape) {
  if (fixed_extents(shape)) return std::nullopt;
  return w.compare(w.iota({"i64", extents(shape)}, 0), "LT", length(shape[0]));
}

void Lowering::write(const Graph& graph, const std::vector<Value>& roots, std::map<Port, Ssa>& values) {
  // A shape may name the length of a unique that no edge leads to.
  std::vector<Value> needed = roots;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.node(id).op == Op::Unique) needed.push_back(graph.value({id, 0}));
  }
  for (const int id : graph.ancestors(needed)) {
    if (values.contains({id, 0})) continue;
    Use use{graph, graph.node(id), {}};
    for (const Port input : use.node.inputs) use.in.push_back(values.at(input));
    for (int output = 0; const Ssa& value : lower_node(*this, use)) values[{id, output++}] = value;
  }
}

}  // namespace bivy::xla
