#include "train/coordinator/stream/fresh_epochs.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "models/model.h"
#include "train/coordinator/stream/settings.h"
#include "train/options/choices.h"
#include "train/protocol/timetable.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {

FreshEpochs::FreshEpochs(Job job, RunPaths paths, const Observer& observer, Train& order)
    : job_(std::move(job)), paths_(std::move(paths)), observer_(observer) {
  RunPlan& plan = order.plan;
  const int64_t steps = steps_for(order);
  const int64_t taken = order.resumed_step - plan.first_step;
  if (plan.epoch_steps == 0) {  // so far, every epoch has had these rows
    plan.epochs_before += taken / steps;
    plan.first_step += taken / steps * steps;
  } else if (taken >= std::min(plan.epoch_steps, steps)) {
    ++plan.epochs_before;
    plan.first_step = order.resumed_step;
  }
  begin_epoch(order);
}

FreshEpochs::~FreshEpochs() { closing_ = true; }

int64_t FreshEpochs::steps_for(const Train& order) const {
  return data::steps_per_epoch(data::rows_in(order.rows), order_settings(job_).batch);
}

void FreshEpochs::begin_epoch(Train& order) {
  order.plan.epoch_steps = steps_for(order);
  const int64_t end = order.plan.first_step + order.plan.epoch_steps;
  if (timetable_of(job_, order).finished({.step = end})) return;
  next_ = std::async(std::launch::async, &FreshEpochs::read, this, end, order.plan.model);
}

FreshEpochs::Reading FreshEpochs::read(int64_t step, const std::string& model) const {
  const std::string name = fmt::format("epoch-after-{}", step);
  const std::string answer = data::join_path(spool_.path(), name);
  observer_.read_again(answer);
  await_answer(answer, [this] { return closing_.load(); });
  const Texts files = Json::parse(data::read_file(answer));
  const data::Table table =
      data::Table::open(files, models::model_from_string(model, "the job's model").reading(read_options(job_)));

  const Job job = job_for_rows_after(job_, step);
  std::optional<BadRows> bad_rows;
  Encoded encoded =
      encode_here(job, {.model = model, .name = name}, table, paths_.cache(),
                  [&](const std::string& fault) { (bad_rows ? *bad_rows : bad_rows.emplace(job)).add(fault); });
  Reading reading{std::move(encoded.kept), encoded.seen.notes()};
  if (bad_rows) {
    bad_rows->finish(data::rows_in(reading.rows),
                     {.note = [&](std::string_view text) { reading.notes.emplace_back(text); }});
  }
  return reading;
}

Supply::State FreshEpochs::advance(Train& order, const Progress& progress) {
  if (timetable_of(job_, order).finished(progress)) return State::Ended;
  if (next_.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) return State::Waiting;
  Reading reading = next_.get();
  std::ranges::for_each(reading.notes, observer_.note);
  for (const data::CacheFile& file : used_) data::remove_tree(file.path_in(paths_.cache()));
  used_ = std::exchange(order.rows, std::move(reading.rows));
  order.plan.first_step += order.plan.epoch_steps;
  ++order.plan.epochs_before;
  begin_epoch(order);
  return State::Ready;
}

}  // namespace bivy::train
