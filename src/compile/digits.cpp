#include "compile/digits.h"

#include <algorithm>
#include <ranges>

namespace bivy {
namespace {

/// Whether this value of a step is a constant that bfloat16 holds, such as 0. Rounding takes no number past one.
bool is_representable(const Plan& plan, const Step& step, int value) {
  if (value >= std::ssize(step.inputs)) return false;
  const std::optional<double> constant = scalar_constant(plan, step.inputs[value]);
  return constant && static_cast<float>(BFloat16(static_cast<float>(*constant))) == *constant;
}

/// The same as has_product_error, for a loop's values. `values` comes with those of its inputs.
void follow_product_error(const Plan& plan, const Step& step, std::vector<bool>& values) {
  const auto has_error = [&](int value) -> bool { return values[value]; };
  const auto spares_digits = [&](int value) { return values[value] || is_representable(plan, step, value); };
  for (const Loop::Instruction& instruction : std::get<Loop>(step.work).body) {
    const Op op = instruction.op;
    const std::span operands = std::span(instruction.operands).subspan(op == Op::Select ? 1 : 0);
    const bool scales = op == Op::Mul || op == Op::Div || op == Op::Neg;
    const bool chooses = op == Op::Select || op == Op::Relu || op == Op::Abs || op == Op::Maximum || op == Op::Minimum;
    values.push_back(std::ranges::any_of(operands, has_error) &&
                     (scales || (chooses && std::ranges::all_of(operands, spares_digits))));
  }
}

/// The same as is_needed_in_full, for a loop's values.
std::vector<bool> needs_within(const Plan& plan, const Step& step, const std::vector<bool>& is_needed) {
  const Loop& loop = std::get<Loop>(step.work);
  std::vector<bool> needs(step.inputs.size() + loop.body.size());
  for (size_t i = 0; i < loop.results.size(); ++i) {
    const Loop::Result& result = loop.results[i];
    if (result.reduction ? result.reduction == Op::Max : is_needed[step.outputs[i].buffer]) needs[result.value] = true;
  }
  const auto is_boundary = [&](int value) { return is_representable(plan, step, value); };
  for (size_t i = loop.body.size(); i-- > 0;) {
    const Loop::Instruction& instruction = loop.body[i];
    const bool compares = instruction.op == Op::Equal || instruction.op == Op::Less || instruction.op == Op::LessEqual;
    if (compares ? std::ranges::any_of(instruction.operands, is_boundary) : !needs[step.inputs.size() + i]) continue;
    for (const int operand : instruction.operands) needs[operand] = true;
  }
  return needs;
}

void flag_needs_of_loop(const Plan& plan, const Step& step, std::vector<bool>& is_needed) {
  const std::vector<bool> needs = needs_within(plan, step, is_needed);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (needs[i]) is_needed[step.inputs[i].buffer] = true;
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (needs[std::get<Loop>(step.work).results[i].value]) is_needed[step.outputs[i].buffer] = true;
  }
}

bool any_flagged(const std::vector<View>& views, const std::vector<bool>& flags) {
  return std::ranges::any_of(views, [&](const View& view) { return flags[view.buffer]; });
}

}  // namespace

std::vector<bool> has_product_error(const Plan& plan) {
  std::vector<bool> flags(plan.buffers.size());
  for (const Step& step : plan.steps) {
    std::vector<bool> values;
    values.reserve(step.inputs.size());
    for (const View& input : step.inputs) values.push_back(flags[input.buffer]);
    if (const auto* loop = std::get_if<Loop>(&step.work)) {
      follow_product_error(plan, step, values);
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        flags[step.outputs[i].buffer] = !loop->results[i].reduction && values[loop->results[i].value];
      }
    } else if (step.is_product() || step.is(Op::Pad) || step.is(Op::Concat)) {
      flags[step.outputs[0].buffer] = step.is_product() || std::ranges::count(values, false) == 0;
    }
  }
  return flags;
}

std::vector<bool> is_needed_in_full(const Lowered& lowered) {
  const Plan& plan = lowered.plan;
  std::vector<bool> flags(plan.buffers.size());
  for (const View& fetch : plan.fetches) flags[fetch.buffer] = true;
  for (const PendingUpdate& update : lowered.updates) flags[update.value.buffer] = true;
  for (const Step& step : std::views::reverse(plan.steps)) {
    if (std::holds_alternative<Loop>(step.work)) {
      flag_needs_of_loop(plan, step, flags);
      continue;
    }
    const bool may_compare = step.is(Op::Scan) || step.is(Op::Cond);
    if (!may_compare && (step.is_product() || !any_flagged(step.outputs, flags))) continue;
    for (const View& input : step.inputs) flags[input.buffer] = true;
  }
  return flags;
}

std::vector<bool> is_replicated(const Lowered& lowered) {
  const Plan& plan = lowered.plan;
  std::vector<bool> flags(plan.buffers.size());
  if (std::ranges::none_of(plan.steps, &Step::is_collective)) return flags;
  for (const PendingUpdate& update : lowered.updates) flags[update.value.buffer] = true;
  for (const Step& step : std::views::reverse(plan.steps)) {
    if (step.is_collective() || !any_flagged(step.outputs, flags)) continue;
    // A loop rounds a result before it makes anything else of it.
    for (const View& view : step.outputs) flags[view.buffer] = true;
    for (const View& view : step.inputs) flags[view.buffer] = true;
  }
  return flags;
}

std::optional<double> scalar_constant(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  if (buffer.kind != Buffer::Kind::Constant || buffer.constant.size() != 1) return std::nullopt;
  return buffer.constant.at(0);
}

}  // namespace bivy
