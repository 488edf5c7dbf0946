#include "train/step/step_cost.h"

namespace bivy::train {
namespace {

// Around a ring, a worker sends all but its own part: once to gather, and twice to reduce.
int64_t bytes_sent(const Plan& plan, int64_t workers) {
  int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    if (!step.is_collective()) continue;
    const bool narrow = std::get<Node>(step.work).attributes.contains("narrow");
    bytes += static_cast<int64_t>(step.outputs[0].bytes()) * (step.is(Op::AllReduce) ? 2 : 1) / (narrow ? 2 : 1);
  }
  return bytes * (workers - 1) / workers;
}

}  // namespace

StepCost cost_of(const TensorMap& variables, const Plan& plan, int64_t passes, int64_t workers) {
  StepCost cost{.step_bytes = static_cast<int64_t>(plan.arena_bytes),
                .sent_bytes = passes * bytes_sent(plan, workers),
                .passes = passes,
                .recomputes = plan.recomputes_to_fit};
  for (const auto& [name, tensor] : variables) cost.state_bytes += std::ssize(tensor.bytes());
  return cost;
}

}  // namespace bivy::train
