#include "compile/narrow.h"

#include <algorithm>

#include "compile/digits.h"

namespace bivy {
namespace {

/// As the gradient of a ReLU does. bfloat16 has the range of a float, so rounding keeps the sign.
bool reads_only_sign(const Plan& plan, const Step& step, int input) {
  const auto* loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr) return false;
  const auto is_zero_input = [&](int value) {
    return value < std::ssize(step.inputs) && scalar_constant(plan, step.inputs[value]) == 0.0;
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
  int full_readers = 0;
  bool takes_narrow = true;

  bool is_only_multiplied() const { return is_multiplied && full_readers == 0; }
};

std::vector<Reading> readings_of(const Lowered& lowered, const Backend& backend) {
  std::vector<Reading> readings;
  for (const int readers : lowered.readers()) readings.push_back({.full_readers = readers});
  for (const Step& step : lowered.plan.steps) {
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      Reading& reading = readings[step.inputs[i].buffer];
      if (step.is_product()) reading.is_multiplied = true;
      if (step.is_convolution()) reading.is_convolved = true;
      if (step.is_product() || reads_only_sign(lowered.plan, step, i)) --reading.full_readers;
      if (!backend.reads_narrow(step, i)) reading.takes_narrow = false;
    }
  }
  return readings;
}

/// Or a mean that the loop takes, for one, would not be the mean of what it stores.
void round_at_once(Step& step, int output) {
  auto* const loop = std::get_if<Loop>(&step.work);
  if (loop == nullptr) return;
  const int64_t instruction = loop->results[output].value - std::ssize(step.inputs);
  if (instruction >= 0) loop->body[instruction].rounds = true;
}

}  // namespace

void narrow_activations(Lowered& lowered, const Backend& backend, size_t least_bytes) {
  Plan& plan = lowered.plan;
  const std::vector<Reading> readings = readings_of(lowered, backend);
  const std::vector<bool> has_error = has_product_error(plan);
  const std::vector<bool> needed = is_needed_in_full(lowered);
  const std::vector<bool> replicated = is_replicated(lowered);
  const auto may_be_narrow = [&](const View& value) {
    const Reading& reading = readings[value.buffer];
    if (value.dtype != DType::Float32 || !reading.takes_narrow) return false;
    if (reading.is_only_multiplied() && !reading.is_convolved) return true;  // which changes no result
    if (value.bytes() < least_bytes || replicated[value.buffer]) return false;
    return reading.is_only_multiplied() || (has_error[value.buffer] && !needed[value.buffer]);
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
      if (!readings[output.buffer].is_only_multiplied()) round_at_once(step, i);
    }
  }
}

}  // namespace bivy
