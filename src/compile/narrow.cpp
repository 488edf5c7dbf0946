#include "compile/narrow.h"

#include <algorithm>

namespace bivy {
namespace {

bool is_zero(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  return buffer.kind == Buffer::Kind::Constant && buffer.constant.size() == 1 && buffer.constant.at(0) == 0;
}

/// As the gradient of a ReLU does. bfloat16 has the range of a float, so rounding keeps the sign.
bool reads_only_sign(const Plan& plan, const Step& step, int input) {
  const auto* loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr || !step.inputs[input].dense()) return false;
  const auto is_zero_input = [&](int value) {
    return value < std::ssize(step.inputs) && is_zero(plan, step.inputs[value]);
  };
  const auto needs_digits = [&](const Loop::Instruction& instruction) {
    const bool takes_sign = instruction.op == Op::Less && std::ranges::any_of(instruction.operands, is_zero_input);
    return !takes_sign && std::ranges::count(instruction.operands, input) > 0;
  };
  return std::ranges::none_of(loop->body, needs_digits) &&
         std::ranges::count(loop->results, input, &Loop::Result::value) == 0;
}

/// For each buffer, whether some reader would round it, and none needs its digits.
std::vector<bool> only_read_rounded(const Lowered& lowered, const Backend& backend) {
  const Plan& plan = lowered.plan;
  std::vector<int> exacting = lowered.readers();
  std::vector<bool> is_rounded(plan.buffers.size());
  for (const Step& step : plan.steps) {
    const auto* node = std::get_if<Node>(&step.work);
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      const View& input = step.inputs[i];
      const bool rounds = node != nullptr && backend.reads_narrow(node->op, input);
      if (rounds) is_rounded[input.buffer] = true;
      if (rounds || reads_only_sign(plan, step, i)) --exacting[input.buffer];
    }
  }
  for (size_t buffer = 0; buffer < exacting.size(); ++buffer) {
    if (exacting[buffer] > 0) is_rounded[buffer] = false;
  }
  return is_rounded;
}

}  // namespace

void narrow_activations(Lowered& lowered, const Backend& backend) {
  Plan& plan = lowered.plan;
  const std::vector<bool> may_be_narrow = only_read_rounded(lowered, backend);
  std::vector<bool> is_narrow(plan.buffers.size());
  for (Step& step : plan.steps) {
    for (View& input : step.inputs) input.narrow = is_narrow[input.buffer];
    const auto* loop = std::get_if<Loop>(&step.work);
    for (size_t i = 0; loop != nullptr && i < step.outputs.size(); ++i) {
      View& output = step.outputs[i];
      if (loop->results[i].reduction || !may_be_narrow[output.buffer]) continue;
      is_narrow[output.buffer] = true;
      output.narrow = true;
      plan.buffers[output.buffer].bytes = output.bytes();
    }
  }
}

}  // namespace bivy
