// A convolution relates three tensors: an input [n, space..., channels], a weight [outputs, channels / groups,
// kernel...] and an output [n, positions..., outputs]. Each op takes two of them and gives the third, so the gradients
// of any one are the other two.
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

using Types = std::vector<Type>;
using B = const Backward&;

Type output_of(const Draft& d, const Type& input, const Type& weight) {
  const size_t rank = input.shape.size();
  d.require(input.dtype == DType::Float32 && weight.dtype == DType::Float32, "it needs float32");
  d.require(rank >= 3 && rank <= 5 && weight.shape.size() == rank,
            "the input and the weight must both have one to three axes of space");
  const std::optional<Extents> row = fixed_extents({input.shape.begin() + 1, input.shape.end()});
  const std::optional<Extents> filter = fixed_extents(weight.shape);
  d.require(row && filter, "only the input's first axis may have a named length");
  const int64_t groups = d.node.get<int64_t>("groups");
  d.require(groups >= 1 && (*filter)[0] % groups == 0 && Dim(row->back()) == Dim((*filter)[1]) * groups,
            "the input must have the weight's channels in each group");

  Shape shape = {input.shape[0]};
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    const auto setting = [&](const char* name, int64_t least) {
      const auto& values = d.node.get<Extents>(name);
      d.require(values.size() + 2 == rank, "the window must have a value for each axis of space");
      d.require(values[axis] >= least && values[axis] <= INT32_MAX,
                "strides and dilations must be positive, and padding not negative");
      return values[axis];
    };
    const int64_t kernel = (*filter)[axis + 2];
    d.require(kernel >= 1 && kernel <= INT32_MAX, "the kernel must not be empty");
    const int64_t reach = ((kernel - 1) * setting("dilations", 1)) + 1;
    const int64_t room = setting("before", 0) + (*row)[axis] + setting("after", 0) - reach;
    d.require(room >= 0, "the kernel must fit in the padded input");
    shape.emplace_back((room / setting("strides", 1)) + 1);
  }
  shape.emplace_back((*filter)[0]);
  return {DType::Float32, shape};
}

Types forward(const Draft& d) { return {output_of(d, d.in(0), d.in(1))}; }

// From the output and the weight.
Types to_input(const Draft& d) {
  const Type input{DType::Float32, d.node.get<Shape>("shape")};
  d.require(output_of(d, input, d.in(1)) == d.in(0), "the first must be shaped like the convolution's output");
  return {input};
}

// From the input and the output.
Types to_weight(const Draft& d) {
  const Type weight{DType::Float32, d.node.get<Shape>("shape")};
  d.require(output_of(d, d.in(0), weight) == d.in(1), "the second must be shaped like the convolution's output");
  return {weight};
}

Value related(B b, Op op, const Value& first, const Value& second) {
  Attributes attributes = b.y.node().attributes;
  attributes.erase("shape");
  if (op != Op::Convolution) attributes["shape"] = b.x(b.wanted).shape();
  return b.y.graph().add(op, {first, second}, attributes);
}

Value forward_gradient(B b) {
  return b.wanted == 0 ? related(b, Op::ConvolutionInput, b.dy, b.x(1))
                       : related(b, Op::ConvolutionWeight, b.x(), b.dy);
}

Value to_input_gradient(B b) {
  return b.wanted == 0 ? related(b, Op::Convolution, b.dy, b.x(1)) : related(b, Op::ConvolutionWeight, b.dy, b.x());
}

Value to_weight_gradient(B b) {
  return b.wanted == 0 ? related(b, Op::ConvolutionInput, b.x(1), b.dy) : related(b, Op::Convolution, b.x(), b.dy);
}

}  // namespace

std::vector<Primitive> convolution_primitives() {
  return {
      {Op::Convolution, "convolution", Form::Other, 2, forward, forward_gradient},
      {Op::ConvolutionInput, "convolution_input", Form::Other, 2, to_input, to_input_gradient},
      {Op::ConvolutionWeight, "convolution_weight", Form::Other, 2, to_weight, to_weight_gradient},
  };
}

}  // namespace bivy
