#include "train/step/recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "keyed/segment.h"
#include "models/model.h"
#include "train/kind/model_kind.h"
#include "train/run/checkpoints.h"
#include "train/step/finite.h"

namespace bivy::train {
namespace {

constexpr auto kReportPeriod = std::chrono::milliseconds(100);

/// Null if there is no memory for a copy.
std::optional<TensorMap> copy_of(TensorMap tensors) {
  // Past a control group's limit, the process is killed and no allocation fails.
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += std::ssize(tensor.bytes());
  if (resident_memory() + bytes > usable_memory() / 4 * 3 || bytes > free_memory(INT64_MAX) / 4 * 3)
    return std::nullopt;
  try {
    for (auto& [name, tensor] : tensors) tensor = tensor.clone();
    return tensors;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string_view spelled(double not_finite) { return std::isnan(not_finite) ? "NaN" : "infinite, and would turn NaN,"; }

}  // namespace

Recorder::Recorder(const CheckpointSettings& settings, const GroupContext& context, const Timetable& timetable,
                   StateStore& store)
    : paths_(context.paths),
      order_(context.order),
      generation_(context.generation),
      timetable_(timetable),
      replica_(context.replica),
      coordinator_(context.coordinator),
      store_(store),
      pool_(context.pool),
      every_(settings),
      saved_step_(order_.resumed_step),
      saved_or_began_(std::max(replica_.progress.step, order_.resumed_step)),
      reported_order_(2 * replica_.progress.step) {}

void Recorder::check_loss(double loss) {
  if (!std::isfinite(loss)) diverged(fmt::format("the loss is {}", spelled(loss)));
  last_loss_ = loss;
  recent_loss_ += (loss - recent_loss_) / static_cast<double>(++recent_steps_);
}

void Recorder::check_validation(const models::Metrics& metrics) {
  if (!std::isfinite(metrics.loss)) diverged(fmt::format("the validation loss is {}", spelled(metrics.loss)));
}

void Recorder::await_review() {
  if (!order_.is_reviewed) return;
  report(Phase::Training);
  coordinator_.await_review(replica_.progress.step);
}

int64_t Recorder::next_checkpoint() const {
  if (every_.steps) return ((saved_or_began_ / *every_.steps) + 1) * *every_.steps;
  return Clock::now() - replica_.saved_at >= *every_.period ? saved_or_began_ + 1 : INT64_MAX;
}

void Recorder::end_step(bool at_rest) {
  hear_servers(/*waits=*/false);
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) await_checkpoint();
  const Clock::time_point now = Clock::now();
  if (at_rest && replica_.progress.step >= next_checkpoint()) {
    checkpoint(/*in_background=*/!timetable_.is_spent(replica_.progress));
  } else if (now - reported_at_ >= kReportPeriod) {
    report(Phase::Training);
  }
}

void Recorder::checkpoint(bool in_background) {
  const Progress& progress = replica_.progress;
  if (saved_step_ == progress.step) return;
  const TensorMap tensors = store_.own_tensors();
  if (const auto symptom = find_not_finite(without_constants(tensors, store_.graph()))) diverged(*symptom);
  report(Phase::Training);
  await_checkpoint();
  coordinator_.check_folder();
  store_.save_server_shards();
  const Checkpoints checkpoints(paths_.checkpoints());
  const keyed::Tables* const tables = store_.own_keyed_tables();
  const auto draft =
      tables == nullptr ? nullptr : std::make_shared<TableDraft>(checkpoints.draft_tables(progress.step, *tables));
  std::optional<TensorMap> copy = in_background && (!draft || draft->detach()) ? copy_of(tensors) : std::nullopt;
  const auto check = [this, step = progress.step, saved = saved_step_, holds_up = !copy](const TensorMap& piece) {
    if (const std::optional<std::string> symptom = find_not_finite(piece)) throw divergence(*symptom, step, saved);
    if (holds_up) coordinator_.check_folder();
  };
  const auto write = [=, this, of_servers = of_servers_.emplace().get_future().share()](const TensorMap& state) {
    std::vector<std::string> notes = {checkpoints.write_shards(progress.step, state, generation_)};
    if (draft) notes.push_back(draft->write(check));
    std::ranges::copy(of_servers.get(), std::back_inserter(notes));
    note_ = Checkpoints::joined(notes);
    coordinator_.send(Saved{progress, note_, generation_});
    coordinator_.await_commit(progress.step);
  };
  hear_servers(/*waits=*/!copy);
  if (copy) {
    writing_ = std::async(std::launch::async,
                          [write, copy = std::move(copy)]() mutable { write(*std::exchange(copy, std::nullopt)); });
  } else {
    write(tensors);
  }
  saved_step_ = saved_or_began_ = progress.step;
  replica_.saved_at = Clock::now();
}

void Recorder::hear_servers(bool waits) {
  if (!of_servers_) return;
  if (std::optional<std::vector<std::string>> notes = store_.notes_of_servers(waits)) {
    std::exchange(of_servers_, std::nullopt)->set_value(std::move(*notes));
  }
}

void Recorder::await_checkpoint() {
  hear_servers(/*waits=*/true);
  if (writing_.valid()) writing_.get();
}

void Recorder::finish(Phase phase) {
  checkpoint(/*in_background=*/false);
  await_checkpoint();
  save_model(phase);
  report(phase);
}

// The model's keyed tables are those of the checkpoint that has just been saved, and are not written again.
void Recorder::save_model(Phase phase) {
  // From the plan, because the graph in training has the optimizer in it.
  const models::Model model = model_of(order_.plan);
  TensorSources all = store_.kept_weights();
  TablePieces pieces;
  if (!note_.empty()) {
    pieces = Checkpoints::pieces_in_note(note_);
  } else if (saved_step_ > 0) {
    pieces = Checkpoints(paths_.checkpoints()).pieces_of(saved_step_);
  } else {
    for (const auto& tensor : Start(paths_, order_).tensors) {
      if (keyed::PartName::parse(tensor.first)) all.insert(tensor);
    }
  }
  ModelTables tables(paths_.checkpoints(), pieces, store_.keeps_best());
  tables.segments.insert(all.begin(), all.end());
  all.merge(kind_of(model).attachments(model, tables.segments, paths_.cache(), pool_,
                                       phase == Phase::Done || coordinator_.is_ended_by_review(),
                                       coordinator_.check_in));
  std::ranges::copy(kind_of(model).table_files(model), std::back_inserter(tables.files));
  coordinator_.check_folder();
  models::save_model(paths_.model_draft(generation_), model, all, tables.files);
}

void Recorder::report(Phase phase) {
  const Progress& progress = replica_.progress;
  std::vector<MetricsLine> lines = replica_.lines_after(reported_order_);
  if (!lines.empty()) reported_order_ = lines.back().order;
  const double loss = timetable_.finished(progress) ? last_loss_ : recent_loss_;
  coordinator_.send(Report{phase, progress, timetable_.epoch_of(progress.step), timetable_.last_step(progress), loss,
                           generation_, std::move(lines)});
  reported_at_ = Clock::now();
  recent_steps_ = 0;
}

void Recorder::diverged(std::string_view symptom) {
  report(Phase::Training);
  await_checkpoint();
  throw divergence(symptom, replica_.progress.step, saved_step_);
}

}  // namespace bivy::train
