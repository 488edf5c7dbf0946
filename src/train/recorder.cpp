#include "train/recorder.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "models/model.h"

namespace bivy::train {
namespace {

constexpr auto kReportPeriod = std::chrono::milliseconds(100);

bool all_finite(const Tensor& tensor) {
  return tensor.dtype() != DType::Float32 ||
         std::ranges::all_of(tensor.values<float>(), [](float x) { return std::isfinite(x); });
}

std::string_view spelled(double not_finite) { return std::isnan(not_finite) ? "NaN" : "infinite, and would turn NaN,"; }

}  // namespace

Recorder::Recorder(const Job& job, Course course, const Timetable& timetable, const Standing& standing, int workers,
                   std::function<void(const Report&)> send)
    : course_(std::move(course)),
      timetable_(timetable),
      standing_(standing),
      workers_(workers),
      send_(std::move(send)),
      paths_{*job.text("out")},
      metrics_(paths_.metrics(), standing.step),
      log_every_(*job.integer("log_every")),
      checkpoint_steps_(job.integer("checkpoint_every")),
      checkpoint_period_(job.duration("checkpoint_every")),
      saved_step_(standing.step) {}

MetricsLog::Position Recorder::position() const {
  return {standing_.step, timetable_.epoch_of(standing_.step), standing_.rows, workers_};
}

void Recorder::log_step(double loss) {
  if (!std::isfinite(loss)) diverged(fmt::format("the loss is {}", spelled(loss)));
  const int64_t step = standing_.step;
  if (step == 1 || step % log_every_ == 0 || timetable_.finished(standing_)) metrics_.log_loss(position(), loss);
  recent_loss_ += (loss - recent_loss_) / static_cast<double>(++recent_steps_);
  if (Clock::now() - reported_at_ >= kReportPeriod) report(Report::Phase::Training);
}

void Recorder::log_validation(const models::Metrics& metrics) {
  if (!std::isfinite(metrics.loss)) diverged(fmt::format("the validation loss is {}", spelled(metrics.loss)));
  metrics_.log_valid(position(), metrics.to_json());
}

bool Recorder::checkpoint_due() const {
  return checkpoint_steps_ ? standing_.step % *checkpoint_steps_ == 0 : Clock::now() - saved_at_ >= *checkpoint_period_;
}

void Recorder::checkpoint(const TensorMap& tensors) {
  if (saved_step_ == standing_.step) return;
  for (const auto& [name, tensor] : tensors) {
    if (!all_finite(tensor)) diverged(fmt::format("{} holds NaN or infinity", quote(name)));
  }
  metrics_.sync();
  Checkpoints(paths_.checkpoints()).save(standing_.step, tensors, state_json({course_, standing_}));
  saved_step_ = standing_.step;
  saved_at_ = Clock::now();
}

void Recorder::finish(const TensorMap& weights, Report::Phase phase) {
  // From the course, because the graph in training has the optimizer in it.
  models::save_model(paths_.model(), models::model_from_string(course_.model, "the job's model"), weights);
  report(phase);
}

void Recorder::report(Report::Phase phase) {
  send_({phase, standing_, timetable_.epoch_of(standing_.step), timetable_.last_step(standing_), recent_loss_});
  reported_at_ = Clock::now();
  recent_steps_ = 0;
}

void Recorder::diverged(std::string_view symptom) {
  report(Report::Phase::Training);
  throw Error("training diverged: {} at step {}. {} Try a lower --lr, or --set optimizer.clip_norm=1.", symptom,
              standing_.step,
              saved_step_ > 0 ? fmt::format("The checkpoint of step {} is kept.", saved_step_)
                              : "No checkpoint had been saved.");
}

}  // namespace bivy::train
