#include "train/step/feed.h"

#include <utility>

namespace bivy::train {

template <typename Work>
const data::Batch& Feed::waited_for(exec::Profile* profile, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  const data::Batch* batch = nullptr;
  exec::profiled(profile, exec::Profile::Kind::Input, "waiting for rows", [&] { batch = &work(); });
  waited_ += std::chrono::steady_clock::now() - start;
  return *batch;
}

Feed::Feed(const FeedSettings& settings, const Timetable& timetable, const models::Model& model, data::Cache cache,
           ModelKind::MakeInputs make_inputs, BatchPartition partition)
    : timetable_(timetable),
      repeats_first_(settings.repeats_first),
      order_(settings.order),
      partition_(std::move(partition)),
      cache_(std::move(cache)),
      augmenter_(settings.augment, model),
      make_inputs_(std::move(make_inputs)) {
  using enum PooledBatches::Arrangement;
  if (const models::VaryingLengths lengths(model.graph); !lengths.empty()) {
    pooled_.emplace(lengths, cache_.twin(), order_, order_.shuffle && settings.groups_by_length ? ByLength : AsOrdered);
  } else if (!model.preprocessing.label.objective.group.empty()) {
    pooled_.emplace(lengths, cache_.twin(), order_, order_.shuffle ? ByGroup : AsOrdered);
  }
}

const data::Batch& Feed::expanded(const data::Batch& batch) {
  if (std::exchange(epoch_, batch.at.epoch) != batch.at.epoch) cache_.begin_pass();
  augmenter_.apply(batch);
  if (!make_inputs_) return batch;  // NOLINT(bugprone-return-const-ref-from-parameter): it is one of our own
  expanded_ = batch;
  expanded_.rows = make_inputs_(batch.rows);
  return expanded_;
}

BatchPartition Feed::partition_of(const params::Ticket& ticket) const {
  return ticket.parts == partition_.workers() ? partition_ : BatchPartition(static_cast<int>(ticket.parts));
}

const data::Batch& Feed::next(const params::Ticket& ticket, exec::Profile* profile) {
  if (repeats_first_ || pooled_) return any(ticket, profile);
  if (!loader_) {
    loader_.emplace(cache_.twin(), order_, ticket.part, partition_of(ticket), timetable_.cursor_after(ticket.step - 1));
  }
  return waited_for(profile, [&]() -> auto& { return expanded(loader_->next()); });
}

const data::Batch& Feed::any(const params::Ticket& ticket, exec::Profile* profile) {
  if (!gatherer_ && !pooled_) gatherer_.emplace(cache_.twin(), order_);
  return waited_for(profile, [&]() -> auto& {
    const data::Cursor at = timetable_.cursor_after(repeats_first_ ? 0 : ticket.step - 1);
    if (pooled_) {
      gathered_ = pooled_->batch(at, partition_of(ticket), ticket.part);
      return expanded(gathered_);
    }
    const Range positions = data::positions_of(at.step, cache_.rows(), order_.batch);
    const Range share = partition_of(ticket).share(positions.size(), ticket.part);
    gathered_ = {cache_.layout().allocate(share.size()), positions.size(), share.begin, at};
    gatherer_->gather(at.epoch, positions, share, gathered_.rows);
    return expanded(gathered_);
  });
}

}  // namespace bivy::train
