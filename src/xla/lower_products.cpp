#include <fmt/ranges.h>

#include "graph/primitives/primitive.h"
#include "xla/lowering.h"

namespace bivy::xla {
namespace {

// A GPU would otherwise round float32 to fewer bits.
constexpr std::string_view kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

std::string matmul_attributes(int64_t rank) {
  const Extents stack = axes_from(0, rank - 2);
  return fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{0}], rhs_batching_dimensions = [{0}], "
      "lhs_contracting_dimensions = [{1}], rhs_contracting_dimensions = [{2}]>",
      fmt::join(stack, ", "), rank - 1, rank - 2);
}

/// [outputs, channels / groups, kernel...] as [outputs / groups, channels, kernel...], with the kernel turned round.
Ssa backward_weight(Writer& w, const Ssa& weight, int64_t groups) {
  const Extents& shape = weight.shape;
  const Ssa apart = w.reshape(weight, {groups, shape[0] / groups, weight.size() / shape[0]});
  Extents joined = shape;
  joined[0] /= groups;
  joined[1] *= groups;
  return w.reverse(w.reshape(w.transpose(apart, {1, 0, 2}), joined), axes_from(2, std::ssize(shape)));
}

// Each of the three ops is one convolution of its two inputs, with other roles for their axes.
std::string convolution_attributes(const Node& node, const Extents& input, const Extents& weight,
                                   const Extents& output) {
  const auto& strides = node.get<Extents>("strides");
  const auto& dilations = node.get<Extents>("dilations");
  const Extents ones(strides.size(), 1);
  std::vector<Extents> padding;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t before = node.get<Extents>("before")[axis];
    const int64_t reach = (weight[axis + 2] - 1) * dilations[axis];
    const int64_t unread = input[axis + 1] + before - (((output[axis + 1] - 1) * strides[axis]) + 1);
    padding.push_back(node.op == Op::Convolution        ? Extents{before, node.get<Extents>("after")[axis]}
                      : node.op == Op::ConvolutionInput ? Extents{reach - before, unread}
                                                        : Extents{before, reach - unread});
  }
  const bool of_weight = node.op == Op::ConvolutionWeight;
  const bool of_input = node.op == Op::ConvolutionInput;
  const std::string space = fmt::format("{}", fmt::join(axes_from(0, std::ssize(strides)), ", "));
  const std::string roles = of_weight
                                ? fmt::format("[f, {0}, b]x[i, {0}, o]->[f, b, {0}]", space)
                                : fmt::format("[b, {0}, f]x[{1}, {0}]->[b, {0}, f]", space, of_input ? "i, o" : "o, i");
  const int64_t groups = node.get<int64_t>("groups");
  return fmt::format(
      "dimension_numbers = #stablehlo.conv<{}>, padding = dense<{}> : tensor<{}x2xi64>, {}, {}, {}, "
      "feature_group_count = {} : i64, batch_group_count = {} : i64",
      roles, padding, padding.size(),
      array_attribute("window_strides", of_weight  ? dilations
                                        : of_input ? ones
                                                   : strides),
      array_attribute("lhs_dilation", of_input ? strides : ones),
      array_attribute("rhs_dilation", of_weight ? strides : dilations), of_weight ? 1 : groups, of_weight ? groups : 1);
}

}  // namespace

Ssa lower_product(Lowering& lowering, const Use& use) {
  Writer& w = lowering.w;
  const Op op = use.node.op;
  if (!fixed_extents(use.shape_in(0)) || !fixed_extents(use.shape_in(1))) {
    throw InputError("{}: it cannot take a length that is known only at run time.", primitive(op).name);
  }
  const Ssa result = lowering.type_of(use.node.types[0]);
  Ssas in = use.in;
  if (result.size() == 0 || in[0].size() == 0 || in[1].size() == 0) return w.filled(result, 0);
  const std::string attributes =
      op == Op::Matmul             ? matmul_attributes(std::ssize(result.shape))
      : op == Op::Convolution      ? convolution_attributes(use.node, in[0].shape, in[1].shape, result.shape)
      : op == Op::ConvolutionInput ? convolution_attributes(use.node, result.shape, in[1].shape, in[0].shape)
                                   : convolution_attributes(use.node, in[0].shape, result.shape, in[1].shape);
  if (op == Op::ConvolutionInput) in[1] = backward_weight(w, in[1], use.node.get<int64_t>("groups"));
  const std::string_view name = op == Op::Matmul ? "dot_general" : "convolution";
  if (!lowering.options.bfloat16) return w.one(name, in, result, fmt::format("{}, {}", attributes, kFullPrecision));
  for (Ssa& operand : in) operand = w.convert(operand, "bf16");
  // cuDNN's result has its operands' type, so for a float32 one XLA would widen them again.
  return w.convert(w.one(name, in, op == Op::Matmul ? result : result.of("bf16"), attributes), result.element);
}

}  // namespace bivy::xla
