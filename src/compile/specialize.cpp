#include <numeric>

#include "compile/passes.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// Iota and extent depend on nothing but lengths, so they become constants and no back end sees them.
Tensor evaluate(const Node& node) {
  const auto& shape = node.get<Shape>("shape");
  const std::optional<Extents> extents = fixed_extents(shape);
  if (!extents) {
    throw InputError("{}: the shape {} must follow from the inputs' shapes.", primitive(node.op).name,
                     to_string(shape));
  }
  if (node.op == Op::Extent) return Tensor::of<int64_t>({}, {element_count(*extents)});
  const Tensor positions(DType::Int64, *extents);
  std::iota(positions.values<int64_t>().begin(), positions.values<int64_t>().end(), int64_t{0});
  return positions;
}

Subgraph specialize_body(const Graph& body, const Bindings& lengths);

void rewrite(Rewriter& rewriter, const std::vector<int>& nodes, const Bindings& lengths) {
  rewriter.apply(nodes, [&](int /*id*/, Node node, const std::vector<Value>& inputs) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, lengths);
      if (auto* body = std::get_if<Subgraph>(&attribute)) *body = specialize_body(**body, lengths);
    }
    if (node.op == Op::Iota || node.op == Op::Extent) return std::vector{rewriter.graph().constant(evaluate(node))};
    return rewriter.copy(node, inputs);
  });
}

// All its nodes, since it keeps the inputs that it does not use.
Subgraph specialize_body(const Graph& body, const Bindings& lengths) {
  Rewriter rewriter(body);
  std::vector<int> nodes(body.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  rewrite(rewriter, nodes, lengths);
  for (const auto& [name, port] : body.outputs()) rewriter.graph().set_output(name, rewriter.mapped(port));
  return std::make_shared<const Graph>(rewriter.graph());
}

}  // namespace

Program specialize(const Program& program, const Bindings& lengths) {
  Rewriter rewriter(program.graph);
  rewrite(rewriter, program.nodes(), lengths);
  return rewriter.mapped(program);
}

}  // namespace bivy
