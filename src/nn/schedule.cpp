#include "nn/schedule.h"

#include <numbers>

#include "graph/ops.h"
#include "nn/layers.h"

namespace bivy::optim {
namespace {

// Copies `factor` into the graph of `steps_taken`. A server's optimizer has a graph apart from the model's.
Value at_step(const Value& factor, const Value& steps_taken) {
  if (factor.type() != Type{DType::Float32, {}})
    throw InputError("schedule: the model's must be a float32 scalar, but is {}.", to_string(factor.type()));
  std::map<int, Value> copies;
  for (const int id : factor.graph().ancestors({&factor, 1})) {
    const Node node = factor.graph().node(id);  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
    if (node.op == Op::Input || (node.op == Op::Read && node.get<std::string>("variable") != nn::kStepCount))
      throw InputError("schedule: the model's may depend on the step count only, and not on inputs or weights.");
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(copies.at(input.node).sibling(input.output));
    copies.emplace(id, node.op == Op::Read ? ops::cast(steps_taken, DType::Int64)
                                           : steps_taken.graph().add(node.op, inputs, node.attributes));
  }
  return copies.at(factor.port().node).sibling(factor.port().output);
}

// From `first` to `last`, as `share` goes from 0 to 1.
Value half_cosine(const Value& share, double first, double last) {
  const Value height = (ops::cos(ops::clamp(share, 0, 1) * std::numbers::pi) + 1) * 0.5;
  return height * (first - last) + last;
}

Value one_cycle_factor(const Schedule::OneCycle& cycle, const Value& steps_taken) {
  const double peak = cycle.rising_steps - 1;
  const double fall = static_cast<double>(cycle.total_steps - 1) - peak;
  Value falling =
      fall > 0 ? half_cosine((steps_taken - peak) / fall, 1, cycle.final_ratio) : steps_taken.graph().scalar(1);
  if (peak <= 0) return falling;
  return ops::where(steps_taken < peak, half_cosine(steps_taken / peak, cycle.first_ratio, 1), falling);
}

}  // namespace

Value Schedule::factor(const Value& steps_taken) const {
  using namespace ops;
  const auto warmup = static_cast<double>(warmup_steps);
  Value warmed = warmup_steps > 0 ? minimum((steps_taken + 1) / warmup, 1) : steps_taken.graph().scalar(1);
  if (const auto* cosine = std::get_if<Cosine>(&decay)) {
    const double length = std::max(static_cast<double>(cosine->total_steps) - warmup, 1.0);
    return warmed * half_cosine((steps_taken - warmup) / length, 1, cosine->final_ratio);
  }
  if (const auto* linear = std::get_if<Linear>(&decay)) {
    const auto total = static_cast<double>(linear->total_steps);
    const Value height = clamp((total - steps_taken) / std::max(total - warmup, 1.0), 0, 1);
    return where(steps_taken < warmup, steps_taken / std::max(warmup, 1.0),
                 height * (1 - linear->final_ratio) + linear->final_ratio);
  }
  if (const auto* cycle = std::get_if<OneCycle>(&decay)) return warmed * one_cycle_factor(*cycle, steps_taken);
  if (const auto* stepwise = std::get_if<Stepwise>(&decay)) {
    if (stepwise->every < 1)
      throw InputError("schedule: the rate can fall every 1 step or more, not every {}.", stepwise->every);
    return warmed * pow(stepwise->gamma, floor(steps_taken / static_cast<double>(stepwise->every)));
  }
  if (const auto* custom = std::get_if<Custom>(&decay)) return warmed * at_step(custom->factor, steps_taken);
  return warmed;
}

}  // namespace bivy::optim
