#include "train/service.h"

#include "cpu/backend.h"
#include "train/finite.h"
#include "train/job/job_file.h"
#include "train/learner.h"
#include "train/served.h"
#include "train/store/checkpoints.h"
#include "train/timetable.h"

namespace bivy::train {

Service::Service(const Shift& shift, int number)
    : number_(number),
      saved_step_(shift.order.resumed_step),
      job_(job_from_string(shift.order.course.job)),
      layout_(layout_of(job_, models::model_from_string(shift.order.course.model, "the job's model").graph)),
      backend_(cpu::make_backend(shift.pool)) {
  const Timetable timetable = timetable_of(job_, shift.order);
  const LearnerSettings settings = learner_settings(job_, layout_.model(), timetable.horizon());
  params::Origin origin{shift.order.resumed_step, Start(shift.paths, shift.order).tensors, settings.seed};
  if (!timetable.stops_early()) {
    std::erase_if(origin.tensors, [](const auto& tensor) { return tensor.first.starts_with(params::kBest); });
  }
  server_.emplace(layout_, number, pacing_of(job_), settings.optimizer, origin, *backend_);
}

std::string Service::save(const Shift& shift, int64_t step, const TensorMap& tensors) {
  if (const std::optional<std::string> symptom = find_not_finite(tensors))
    throw divergence(*symptom, step, saved_step_);
  Portions portions;
  for (const auto& [name, tensor] : tensors) {
    const std::string owner(layout_.owner_of(name));
    if (!layout_.tables().contains(owner)) continue;
    portions[name] = {layout_.rows_on(owner, number_).begin, layout_.model().variables().at(owner).shape[0]};
  }
  saved_step_ = step;
  return Checkpoints(shift.paths.checkpoints()).write_shards(step, tensors, shift.generation, number_ + 1, portions);
}

void Service::serve(const Shift& shift) {
  server_->serve(shift.pairs,
                 {.check_in = [&] { shift.uplink.check_in(); },
                  .save = [&](int64_t step, const TensorMap& tensors) { return save(shift, step, tensors); }});
}

}  // namespace bivy::train
