// Where values come from, and where they stay between steps.
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;

Types input(const Draft& d) {
  d.require(!d.node.get<std::string>("name").empty(), "an input needs a name");
  return {{d.node.get<DType>("dtype"), d.node.get<Shape>("shape")}};
}

Types constant(const Draft& d) {
  const auto& value = d.node.get<Tensor>("value");
  return {{value.dtype(), shape_of(value.shape())}};
}

// A read gives the value from the start of the step, unless it comes after an assignment, by data or by `after`.
Types read(const Draft& d) {
  const auto variable = d.graph.variables().find(d.node.get<std::string>("variable"));
  d.require(variable != d.graph.variables().end(), "the variable must be declared");
  return {{variable->second.dtype, shape_of(variable->second.shape)}};
}

// Gives its input back. Of several assignments to one variable, the graph's last one stands.
Types assign(const Draft& d) {
  d.require(read(d)[0] == d.in(0), "the value must have the variable's type and shape");
  return {d.in(0)};
}

// 0, 1, 2, ...
Types iota(const Draft& d) {
  const auto& shape = d.node.get<Shape>("shape");
  d.require(shape.size() == 1, "the shape must have one axis");
  return {{DType::Int64, shape}};
}

// How many elements a tensor of this shape has.
Types extent(const Draft& d) {
  d.node.get<Shape>("shape");
  return {{DType::Int64, {}}};
}

}  // namespace

std::vector<Primitive> source_primitives() {
  return {
      {Op::Input, "input", Form::Source, 0, input},
      {Op::Constant, "constant", Form::Source, 0, constant},
      {Op::Read, "read", Form::Source, 0, read},
      {Op::Assign, "assign", Form::Other, 1, assign, [](const Backward& b) { return b.dy; }},
      {Op::Iota, "iota", Form::Source, 0, iota},
      {Op::Extent, "extent", Form::Source, 0, extent},
  };
}

}  // namespace bivy
