#include "compile/cost.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

const View& convolution_weight(const Step& step) {
  return step.is(Op::ConvolutionWeight) ? step.outputs[0] : step.inputs[1];
}

const View& convolution_output(const Step& step) {
  return step.is(Op::Convolution) ? step.outputs[0] : step.inputs[step.is(Op::ConvolutionInput) ? 0 : 1];
}

double operations_in(const Step& step) {
  if (const auto* loop = std::get_if<Loop>(&step.work)) {
    const auto reduces = [](const Loop::Result& result) { return result.reduction.has_value(); };
    const auto ops = std::ssize(loop->body) + std::ranges::count_if(loop->results, reduces);
    return static_cast<double>(step.inputs[0].size()) * static_cast<double>(ops);
  }
  if (step.is(Op::Matmul)) return 2.0 * step.outputs[0].size() * step.inputs[0].shape.back();
  if (!step.is_convolution()) return 0;
  const View& weight = convolution_weight(step);
  return 2.0 * convolution_output(step).size() * weight.size() / std::max<int64_t>(weight.shape[0], 1);
}

// The last ops say the most: the first are often the casts and comparisons that feed them.
std::string name_of(const Loop& loop) {
  constexpr size_t kMostNames = 4;
  std::vector<std::string_view> names;
  const auto add = [&](Op op) {
    std::erase(names, primitive(op).name);
    names.push_back(primitive(op).name);
  };
  for (const Loop::Instruction& instruction : loop.body) add(instruction.op);
  for (const Loop::Result& result : loop.results) {
    if (result.reduction) add(*result.reduction);
  }
  if (names.empty()) return "copy";
  std::string text = names.size() > kMostNames ? ".." : "";
  for (const std::string_view name : std::span(names).last(std::min(names.size(), kMostNames))) {
    text.append(text.empty() ? "" : " ").append(name);
  }
  return text;
}

}  // namespace

int64_t distinct_elements(const View& view) {
  int64_t count = 1;
  for (const Run& run : runs_of(view)) count *= run.stride == 0 ? 1 : run.length;
  return count;
}

Cost cost_of(const Step& step) {
  if (const auto* band = std::get_if<Band>(&step.work)) {
    Cost total;
    for (const Step& inner : band->part->steps) {
      const Cost each = cost_of(inner);
      total = {total.operations + (each.operations * band->parts), total.bytes + (each.bytes * band->parts)};
    }
    return total;
  }
  if (const auto* update = std::get_if<RowUpdate>(&step.work)) {
    const double elements = step.inputs.back().size() * element_count(std::span(step.outputs[0].shape).subspan(1));
    return {elements * update->loop.body.size(), elements * sizeof(float) * ((2 * step.outputs.size()) + 1)};
  }
  if (step.is(Op::Call)) return {};
  // These touch only the rows that their ids name.
  if (step.is(Op::Take)) return {0, 2.0 * step.outputs[0].bytes()};
  if (step.is(Op::ScatterAdd) || step.is(Op::ScatterSet)) return {0, 2.0 * step.inputs[2].bytes()};
  if (step.is(Op::TakeSum) || step.is(Op::ScatterSum)) {
    const auto elements = static_cast<double>(step.inputs[1].size() * step.inputs[0].shape[1]);
    return {2 * elements, elements * sizeof(float)};
  }
  Cost cost{.operations = operations_in(step)};
  for (const View& view : step.inputs)
    cost.bytes += static_cast<double>(distinct_elements(view) * view.element_bytes());
  for (const View& view : step.outputs) cost.bytes += static_cast<double>(view.bytes());
  return cost;
}

std::string describe(const Step& step) {
  if (const auto* band = std::get_if<Band>(&step.work)) return fmt::format("band of {} parts", band->parts);
  if (std::holds_alternative<RowUpdate>(step.work))
    return fmt::format("update rows of {}", fmt::join(step.outputs[0].shape, "x"));
  if (step.is(Op::Call)) return fmt::format("call {}", std::get<Node>(step.work).get<int64_t>("number"));
  if (step.is(Op::Scan)) {
    const int64_t states = std::get<Node>(step.work).get<int64_t>("states");
    return fmt::format("{} over {} items", states == 0 ? "map_fn" : "scan", step.inputs[states].shape[0]);
  }
  const auto* loop = std::get_if<Loop>(&step.work);
  Extents shape = (loop != nullptr ? step.inputs[0] : step.outputs[0]).shape;
  if (step.is(Op::Matmul)) shape.insert(shape.end() - 1, step.inputs[0].shape.back());
  if (step.is_convolution()) shape = convolution_weight(step).shape;
  return fmt::format("{}{}{}", loop != nullptr ? name_of(*loop) : primitive(std::get<Node>(step.work).op).name,
                     shape.empty() ? "" : " ", fmt::join(shape, "x"));
}

}  // namespace bivy
