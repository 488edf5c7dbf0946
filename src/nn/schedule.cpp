#include "nn/schedule.h"

#include <numbers>

#include "graph/ops.h"

namespace bivy::optim {

Value Schedule::factor(const Value& steps_taken) const {
  using namespace ops;
  const auto warmup = static_cast<double>(warmup_steps);
  Value warmed = warmup_steps > 0 ? minimum((steps_taken + 1) / warmup, 1) : steps_taken.graph().scalar(1);
  if (const auto* cosine = std::get_if<Cosine>(&decay)) {
    const double length = std::max(static_cast<double>(cosine->total_steps) - warmup, 1.0);
    const Value height = (cos(clamp((steps_taken - warmup) / length, 0, 1) * std::numbers::pi) + 1) * 0.5;
    return warmed * (height * (1 - cosine->final_ratio) + cosine->final_ratio);
  }
  if (const auto* stepwise = std::get_if<Stepwise>(&decay)) {
    if (stepwise->every < 1)
      throw InputError("schedule: the rate can fall every 1 step or more, not every {}.", stepwise->every);
    return warmed * pow(stepwise->gamma, floor(steps_taken / static_cast<double>(stepwise->every)));
  }
  return warmed;
}

}  // namespace bivy::optim
