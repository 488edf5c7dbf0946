#include "compile/narrow.h"

#include <algorithm>

#include "compile/digits.h"

namespace bivy {
namespace {

bool is_zero(const Plan& plan, const View& view) {
  const Buffer& buffer = plan.buffers[view.buffer];
  return buffer.kind == Buffer::Kind::Constant && buffer.constant.size() == 1 && buffer.constant.at(0) == 0;
}

/// As the gradient of a ReLU does. bfloat16 has the range of a float, so rounding keeps the sign.
bool reads_only_sign(const Plan& plan, const Step& step, int input) {
  const auto* loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr) return false;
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

/// What a buffer's readers make of it.
struct Reading {
  bool is_multiplied = false;
  /// A convolution may work in floats, and then rounding its operand has a price.
  bool is_convolved = false;
  /// How many look at the digits that a product would drop.
  int exacting = 0;
  bool takes_narrow = true;
};

std::vector<Reading> readings_of(const Lowered& lowered, const Backend& backend) {
  std::vector<Reading> readings;
  for (const int readers : lowered.readers()) readings.push_back({.exacting = readers});
  for (const Step& step : lowered.plan.steps) {
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      Reading& reading = readings[step.inputs[i].buffer];
      if (step.is_product()) reading.is_multiplied = true;
      if (step.is_convolution()) reading.is_convolved = true;
      if (step.is_product() || reads_only_sign(lowered.plan, step, i)) --reading.exacting;
      if (!backend.reads_narrow(step, i)) reading.takes_narrow = false;
    }
  }
  return readings;
}

}  // namespace

void narrow_activations(Lowered& lowered, const Backend& backend, size_t least_bytes) {
  Plan& plan = lowered.plan;
  const std::vector<Reading> readings = readings_of(lowered, backend);
  const std::vector<bool> is_rough = rough_values(plan);
  const std::vector<bool> is_needed = values_needed_in_full(lowered);
  const auto may_be_narrow = [&](const View& value) {
    const Reading& reading = readings[value.buffer];
    if (value.dtype != DType::Float32 || !reading.takes_narrow) return false;
    const bool is_large = value.bytes() >= least_bytes;
    if (reading.is_multiplied && reading.exacting == 0) return is_large || !reading.is_convolved;
    return is_large && is_rough[value.buffer] && !is_needed[value.buffer];
  };
  std::vector<bool> is_narrow(plan.buffers.size());
  for (Step& step : plan.steps) {
    for (View& input : step.inputs) input.narrow = is_narrow[input.buffer];
    for (int i = 0; i < std::ssize(step.outputs); ++i) {
      View& output = step.outputs[i];
      if (!may_be_narrow(output) || !backend.writes_narrow(step, i)) continue;
      is_narrow[output.buffer] = true;
      output.narrow = true;
      plan.buffers[output.buffer].bytes = output.bytes();
    }
  }
}

}  // namespace bivy
