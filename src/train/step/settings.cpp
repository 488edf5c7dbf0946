#include "train/step/settings.h"

#include <algorithm>

#include "launch/engine.h"
#include "train/options/choices.h"
#include "train/options/groups.h"
#include "train/options/job_file.h"

namespace bivy::train {
namespace {

MemoryBudget memory_budget(const Job& job, int64_t bytes_set_aside) {
  const std::string on = *job.text("on");
  const std::optional<int64_t> limit = parse_size(job.text("memory").value_or(""));
  const bool is_granted = on == "yarn" || on.starts_with("spark");
  const launch::Needs needs{.memory = limit, .device = job.text("device") == "cpu" ? "" : *job.text("device")};
  return {.granted = is_granted ? needs.megabytes() << 20 : INT64_MAX,
          .limit = job.text("device") == "cpu" ? limit.value_or(INT64_MAX) : INT64_MAX,
          .set_aside = bytes_set_aside};
}

LearnerSettings learner_settings(const Job& job, const models::Model& model, const Timetable& timetable) {
  const Graph& graph = model.graph;
  const bool keeps_best_here = timetable.keeps_best() && job.servers() == 0;
  LearnerSettings settings{
      .optimizer = optimizer_of(job, graph, timetable.horizon()),
      .seed = static_cast<uint64_t>(*job.integer("seed")),
      .parts = *job.integer("accumulate"),
      .may_add_parts = job.text("strategy") == "allreduce" && job.text("device") == "cpu",
      .numerics = {.own_statistics = job.text("model.batch_norm") == "worker",
                   .narrow_wire = job.text("strategy.wire") == "bf16"},
      .memory = memory_budget(job, keeps_best_here ? model.parameters() * int64_t{sizeof(float)} : 0)};
  settings.optimizer.parameters = parameter_settings(job, graph);
  return settings;
}

StrategySettings strategy_settings(const Job& job) {
  using enum StrategySettings::Kind;
  if (job.text("strategy") == "average") return {Average, *job.integer("strategy.local_steps")};
  if (job.text("strategy") == "ps-sync" || job.text("strategy") == "ps-async") return {Tickets};
  BIVY_CHECK(job.text("strategy") == "allreduce");
  return {job.servers() > 0 ? Lockstep : AllReduce};
}

/// The most rows that are too few, in one run through the model: a single row, or under 8 and under a quarter of the
/// usual number.
int64_t too_few_rows(const Job& job, int64_t rows) {
  const int64_t sharers = job.text("strategy") == "allreduce" ? 1 : *job.integer("workers");
  const int64_t parts = sharers * *job.integer("accumulate");
  const int64_t batch = *job.integer("batch");
  if (rows % batch == 0 || batch / parts < 2) return 0;
  return std::clamp<int64_t>(((std::min(batch, rows) / parts) - 1) / 4, 1, 7);
}

StepSettings step_settings(const Job& job, const models::Model& model, const Train& order) {
  const Timetable timetable = timetable_of(job, order);
  const bool is_dry_run = job.flag("dry_run");
  return {.timetable = timetable,
          .learner = learner_settings(job, model, timetable),
          .feed = {.order = order_settings(job),
                   .augment = augment_settings(job),
                   .repeats_first = is_dry_run,
                   .groups_by_length = job.flag("group_by_length")},
          .strategy = strategy_settings(job),
          .servers = {.count = job.servers(), .pacing = pacing_of(job), .accumulates = job.integer("accumulate") > 1},
          .checkpoints = {.steps = job.integer("checkpoint_every"), .period = job.duration("checkpoint_every")},
          .wants_bfloat16 = job.text("precision") == "bf16",
          .is_warm_start = job.text("init_from").has_value(),
          .is_dry_run = is_dry_run,
          .profiles = job.flag("profile") && !is_dry_run,
          .log_every = *job.integer("log_every"),
          .too_few_rows = too_few_rows(job, data::rows_in(order.rows))};
}

}  // namespace

Assignment::Assignment(const Train& order)
    : job(job_from_string(order.plan.job)), model(model_of(order.plan)), settings(step_settings(job, model, order)) {}

}  // namespace bivy::train
