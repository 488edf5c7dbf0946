#include "compile/digits.h"

#include <algorithm>
#include <ranges>

namespace bivy {
namespace {

enum class Origin : uint8_t {
  Round,  ///< a constant that bfloat16 holds, such as 0
  Data,   ///< no product went into it
  Mixed,  ///< one did, but the value may have finer digits
  Rough,
};

bool is_round_constant(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  if (buffer.kind != Buffer::Kind::Constant || buffer.constant.size() != 1) return false;
  const auto value = static_cast<float>(buffer.constant.at(0));
  return static_cast<float>(BFloat16(value)) == value;
}

Origin origin_of(Op op, std::span<const Origin> operands) {
  if (op == Op::Select) operands = operands.subspan(1);
  if (std::ranges::all_of(operands, [](Origin origin) { return origin < Origin::Mixed; })) return Origin::Data;
  const auto rough = std::ranges::count(operands, Origin::Rough);
  switch (op) {
    case Op::Relu:
    case Op::Exp:
    case Op::Tanh:
    case Op::Sigmoid:
    case Op::Erf:
      return Origin::Rough;
    case Op::Mul:
    case Op::Div:
      return rough > 0 ? Origin::Rough : Origin::Mixed;
    case Op::StopGradient:
    case Op::Neg:
    case Op::Abs:
    case Op::Maximum:
    case Op::Minimum:
    case Op::Select:
    case Op::Pad:
    case Op::Concat:
      return rough + std::ranges::count(operands, Origin::Round) == std::ssize(operands) ? Origin::Rough
                                                                                         : Origin::Mixed;
    default:
      return Origin::Mixed;
  }
}

/// Of each of a step's outputs, from those of its inputs.
std::vector<Origin> origins_after(const Step& step, std::vector<Origin> values) {
  std::vector<Origin> outputs;
  const auto* loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr) {
    const auto* node = std::get_if<Node>(&step.work);
    const Origin origin = node == nullptr ? Origin::Data : origin_of(node->op, values);
    outputs.assign(step.outputs.size(), step.is_product() ? Origin::Rough : origin);
    return outputs;
  }
  for (const Loop::Instruction& instruction : loop->body) {
    std::vector<Origin> operands;
    operands.reserve(instruction.operands.size());
    for (const int operand : instruction.operands) operands.push_back(values[operand]);
    values.push_back(instruction.dtype == DType::Float32 ? origin_of(instruction.op, operands) : Origin::Data);
  }
  for (const Loop::Result& result : loop->results) {
    const Origin origin = values[result.value];
    outputs.push_back(result.reduction ? std::min(origin, Origin::Mixed) : origin);
  }
  return outputs;
}

/// For each of a loop's values, whether it is needed in full, given which buffers are.
std::vector<bool> needs_within(const Plan& plan, const Step& step, const std::vector<bool>& is_needed) {
  const Loop& loop = std::get<Loop>(step.work);
  std::vector<bool> needs(step.inputs.size() + loop.body.size());
  for (size_t i = 0; i < loop.results.size(); ++i) {
    const Loop::Result& result = loop.results[i];
    if (result.reduction ? result.reduction == Op::Max : is_needed[step.outputs[i].buffer]) needs[result.value] = true;
  }
  // Rounding takes no value past such a constant.
  const auto is_round = [&](int value) {
    return value < std::ssize(step.inputs) && is_round_constant(plan, step.inputs[value]);
  };
  for (size_t i = loop.body.size(); i-- > 0;) {
    const auto& [op, dtype, operands] = loop.body[i];
    const bool compares = op == Op::Equal || op == Op::Less || op == Op::LessEqual;
    if (compares ? std::ranges::any_of(operands, is_round) : !needs[step.inputs.size() + i]) continue;
    for (const int operand : operands) needs[operand] = true;
  }
  return needs;
}

}  // namespace

std::vector<bool> rough_values(const Plan& plan) {
  std::vector<Origin> origins(plan.buffers.size(), Origin::Data);
  std::vector<bool> is_rough(plan.buffers.size());
  for (const Step& step : plan.steps) {
    std::vector<Origin> inputs;
    inputs.reserve(step.inputs.size());
    for (const View& input : step.inputs) {
      inputs.push_back(is_round_constant(plan, input) ? Origin::Round : origins[input.buffer]);
    }
    const std::vector<Origin> outputs = origins_after(step, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      origins[step.outputs[i].buffer] = outputs[i];
      is_rough[step.outputs[i].buffer] = outputs[i] == Origin::Rough;
    }
  }
  return is_rough;
}

std::vector<bool> values_needed_in_full(const Lowered& lowered) {
  const Plan& plan = lowered.plan;
  std::vector<bool> is_needed(plan.buffers.size());
  for (const View& fetch : plan.fetches) is_needed[fetch.buffer] = true;
  for (const PendingUpdate& update : lowered.updates) is_needed[update.value.buffer] = true;
  for (const Step& step : std::views::reverse(plan.steps)) {
    if (step.is_product()) continue;
    // A body may compare its inputs.
    const bool needs_all = step.is(Op::Scan) || step.is(Op::Cond) || std::holds_alternative<RowUpdate>(step.work) ||
                           std::ranges::any_of(step.outputs, [&](const View& view) { return is_needed[view.buffer]; });
    const std::vector<bool> needs = std::holds_alternative<Loop>(step.work)
                                        ? needs_within(plan, step, is_needed)
                                        : std::vector<bool>(step.inputs.size(), needs_all);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (needs[i]) is_needed[step.inputs[i].buffer] = true;
    }
  }
  return is_needed;
}

}  // namespace bivy
