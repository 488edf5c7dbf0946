#include "train/step/service.h"

#include <array>
#include <utility>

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
  params::Origin origin{context.order.resumed_step, Start(context.paths, context.order).tensors, settings.learner.seed,
                        assignment.model.key_policies};
  if (!settings.timetable.keeps_best()) {
    std::erase_if(origin.tensors, [](const auto& tensor) { return tensor.first.starts_with(params::kBest); });
  }
  server_.emplace(layout_, number, settings.servers.pacing, settings.learner.optimizer, origin, *backend_);
}

// There is no room for a copy of plain tables, so training waits for those.
std::future<std::string> Service::save(const GroupContext& context, int64_t step, const params::Shard& shard) {
  const auto check = [step, saved = std::exchange(saved_step_, step)](const TensorMap& some) {
    if (const std::optional<std::string> symptom = find_not_finite(some)) throw divergence(*symptom, step, saved);
  };
  const TensorMap tensors = shard.tensors();
  check(without_constants(tensors, layout_.model()));
  Portions portions;
  for (const auto& [name, tensor] : tensors) {
    const std::string owner(layout_.owner_of(name));
    if (!layout_.tables().contains(owner)) continue;
    portions[name] = {layout_.rows_on(owner, number_).begin, layout_.model().variables().at(owner).shape[0]};
  }
  const Checkpoints checkpoints(context.paths.checkpoints());
  TableDraft draft = checkpoints.draft_tables(step, shard.keyed_tables());
  const bool is_detached = draft.detach();
  std::future<std::string> note = std::async(
      std::launch::async,
      [check, draft = std::move(draft),
       of_plain = checkpoints.write_shards(step, tensors, context.generation, number_ + 1, portions)]() mutable {
        return Checkpoints::joined(std::array{of_plain, draft.write(check)});
      });
  if (!is_detached) note.wait();
  return note;
}

void Service::serve(const GroupContext& context) {
  server_->serve(context.pairs,
                 {.check_in = [&] { context.coordinator.check_in(); },
                  .save = [&](int64_t step, const params::Shard& shard) { return save(context, step, shard); }});
}

}  // namespace bivy::train
