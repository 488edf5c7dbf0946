#include "train/estimate.h"

#include <fmt/format.h>

#include <array>
#include <chrono>

#include "base/text.h"
#include "train/learner.h"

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

std::string Estimate::text() const {
  return fmt::format(
      "parameters           {}\n"
      "memory per worker    {} ({} of weights and optimizer state, {} for the step)\n"
      "bytes sent per step  {} by each of {}\n"
      "step time            {:.3g} ms for {} ({} rows/s)",
      with_commas(parameters), size_text(state_bytes + step_bytes), size_text(state_bytes), size_text(step_bytes),
      size_text(sent_bytes), counted(workers, "worker"), step_seconds * 1e3, counted(batch, "row"),
      with_commas(static_cast<int64_t>(static_cast<double>(batch) / step_seconds)));
}

Estimate measure(Estimate known, Learner& learner, const data::Batch& batch, const std::function<void()>& check_in) {
  // The first step makes the plan.
  std::array<double, 6> seconds{};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    learner.step(batch);
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    check_in();
  }
  std::sort(seconds.begin() + 1, seconds.end());
  known.step_seconds = seconds[seconds.size() / 2];
  known.batch = batch.global_rows;
  for (const auto& [name, tensor] : learner.variables()) known.state_bytes += std::ssize(tensor.bytes());
  known.step_bytes = static_cast<int64_t>(learner.plan().arena_bytes);
  known.sent_bytes = learner.passes() * bytes_sent(learner.plan(), known.workers);
  return known;
}

}  // namespace bivy::train
