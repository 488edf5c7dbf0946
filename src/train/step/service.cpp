#include "train/step/service.h"

#include "cpu/backend.h"
#include "train/run/checkpoints.h"
#include "train/step/finite.h"

namespace bivy::train {

Service::Service(const GroupContext& context, int number) : Service(context, number, Assignment(context.order)) {}

Service::Service(const GroupContext& context, int number, const Assignment& assignment)
    : number_(number),
      saved_step_(context.order.resumed_step),
      layout_(assignment.settings.servers.layout_of(assignment.model.graph)),
      backend_(cpu::make_backend(context.pool)) {
  const StepSettings& settings = assignment.settings;
  params::Origin origin{context.order.resumed_step, Start(context.paths, context.order).tensors, settings.learner.seed};
  if (!settings.timetable.keeps_best()) {
    std::erase_if(origin.tensors, [](const auto& tensor) { return tensor.first.starts_with(params::kBest); });
  }
  server_.emplace(layout_, number, settings.servers.pacing, settings.learner.optimizer, origin, *backend_);
}

std::string Service::save(const GroupContext& context, int64_t step, const TensorMap& tensors) {
  if (const std::optional<std::string> symptom = find_not_finite(tensors))
    throw divergence(*symptom, step, saved_step_);
  Portions portions;
  for (const auto& [name, tensor] : tensors) {
    const std::string owner(layout_.owner_of(name));
    if (!layout_.tables().contains(owner)) continue;
    portions[name] = {layout_.rows_on(owner, number_).begin, layout_.model().variables().at(owner).shape[0]};
  }
  saved_step_ = step;
  return Checkpoints(context.paths.checkpoints())
      .write_shards(step, tensors, context.generation, number_ + 1, portions);
}

void Service::serve(const GroupContext& context) {
  server_->serve(context.pairs,
                 {.check_in = [&] { context.coordinator.check_in(); },
                  .save = [&](int64_t step, const TensorMap& tensors) { return save(context, step, tensors); }});
}

}  // namespace bivy::train
