#include "train/loop.h"

#include <nlohmann/json.hpp>

#include <cstdlib>

#include "cpu/backend.h"
#include "train/job/choices.h"
#include "train/job/groups.h"
#include "train/job/job_file.h"
#include "train/learner.h"
#include "train/profiler.h"
#include "train/recorder.h"
#include "train/validator.h"

namespace bivy::train {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPacePeriod = std::chrono::seconds(2);

// The same on every worker, or their copies of the model would drift apart.
cpu::Precision agreed_precision(const Job& job, const Shift& shift) {
  net::Communicator& group = shift.group;
  if (job.text("precision") != "bf16") return cpu::Precision::Float32;
  bool lacking = !cpu::has_bfloat16() && std::getenv("BIVY_EMULATE_BF16") == nullptr;
  group.all_reduce(std::as_writable_bytes(std::span(&lacking, 1)), DType::Bool, net::Reduction::Max);
  if (lacking && group.rank() == 0) {
    shift.uplink.send(Note{"A worker's CPU has no bf16 instructions, so this run uses fp32."});
  }
  return lacking ? cpu::Precision::Float32 : cpu::Precision::BFloat16;
}

LearnerSettings learner_settings(const Job& job, const Graph& graph, int64_t last_step) {
  LearnerSettings settings{.optimizer = optimizer_of(job, last_step),
                           .seed = static_cast<uint64_t>(*job.integer("seed")),
                           .parts = *job.integer("accumulate"),
                           .numerics = {.own_statistics = job.text("model.batch_norm") == "worker",
                                        .narrow_wire = job.text("strategy.wire") == "bf16"}};
  settings.optimizer.parameters = parameter_settings(job, graph);
  return settings;
}

void dry_run(const Job& job, const Shift& shift) {
  net::Communicator& group = shift.group;
  const models::Model model = models::model_from_string(shift.order.course.model, "the job's model");
  const std::unique_ptr<Backend> backend = cpu::make_backend(shift.pool, agreed_precision(job, shift));
  Learner learner(model, learner_settings(job, model.graph, 1), shift.replica.variables, *backend, group);
  data::Loader loader({shift.paths.cache(), shift.order.rows}, order_settings(job), group.rank(), group.size());
  const Estimate estimate =
      measure({.parameters = model.parameters(), .workers = group.size()}, learner, loader, shift.uplink.check_in);
  if (group.rank() == 0) shift.uplink.send(estimate);
}

class Loop {
 public:
  Loop(const Job& job, const Shift& shift)
      : uplink_(shift.uplink),
        group_(shift.group),
        replica_(shift.replica),
        standing_(replica_.standing),
        log_every_(*job.integer("log_every")),
        timetable_(job, data::rows_in(shift.order.rows), data::rows_in(shift.order.valid_rows)),
        model_(models::model_from_string(shift.order.course.model, "the job's model")),
        backend_(cpu::make_backend(shift.pool, agreed_precision(job, shift))),
        // From the start of the run, so that the schedule is the same in every group.
        learner_(model_, learner_settings(job, model_.graph, timetable_.last_step({})), replica_.variables, *backend_,
                 group_) {
    const Train& order = shift.order;
    if (!timetable_.stops_early()) replica_.best.clear();
    replica_.catch_up(order, model_.graph, learner_.weights(), group_);
    loader_.emplace(data::Cache(shift.paths.cache(), order.rows), order_settings(job), group_.rank(), group_.size(),
                    timetable_.cursor_after(standing_.step));
    if (!order.valid_rows.empty()) {
      validator_.emplace(model_, learner_.weights(), data::Cache(shift.paths.cache(), order.valid_rows), *backend_,
                         group_);
    }
    // No worker may still be loading a checkpoint when the first one saves another.
    wait_for_all();
    if (job.flag("profile")) profiler_.emplace(shift.paths, shift.pool, group_.rank());
    if (group_.rank() == 0) recorder_.emplace(job, shift.paths, order, shift.generation, timetable_, replica_, uplink_);
  }

  void run() {
    if (replica_.owes_validation) validate();
    check_in();
    while (!timetable_.finished(standing_) && !stopping_) {
      step();
      if (profiler_) profiler_->end_step(timetable_.finished(standing_) || stopping_);
    }
    if (profiler_) finish_profile();
    // A run may be resumed only to end where it already is.
    const bool finished = timetable_.finished(standing_);
    if (finished && validator_ && !timetable_.stops_early() && standing_.valid_step != standing_.step) validate();
    if (!recorder_) return;
    recorder_->finish(replica_.best.empty() ? learner_.weights() : replica_.best,
                      finished ? Report::Phase::Done : Report::Phase::Stopped);
  }

 private:
  void step() {
    using exec::profiled;
    using enum exec::Profile::Kind;
    exec::Profile* const profile = profiler_ ? &profiler_->profile() : nullptr;
    const data::Batch* batch = nullptr;
    profiled(profile, Input, "waiting for rows", [&] { batch = &loader_->next(); });
    const double loss = learner_.step(*batch, profile);
    ++standing_.step;
    standing_.rows += batch->global_rows;
    replica_.owes_validation = timetable_.validates_after(standing_.step);
    if (recorder_) recorder_->check_loss(loss);
    if (standing_.step == 1 || standing_.step % log_every_ == 0 || timetable_.finished(standing_)) {
      replica_.remember(MetricsLine::of_loss(position(), loss));
    }
    if (replica_.owes_validation) profiled(profile, Other, "validation", [&] { validate(); });
    if (recorder_) profiled(profile, Other, "metrics and checkpoints", [&] { recorder_->end_step(); });
    report_pace();
    check_in();
  }

  MetricsLine::Position position() const {
    return {standing_.step, timetable_.epoch_of(standing_.step), standing_.rows, group_.size()};
  }

  void report_pace() {
    const Clock::time_point now = Clock::now();
    if (now - paced_at_ < kPacePeriod || group_.size() == 1) return;
    const std::chrono::duration<double> waited = group_.time_waited() - std::exchange(waited_, group_.time_waited());
    uplink_.send(Pace{waited / (now - std::exchange(paced_at_, now))});
  }

  void finish_profile() {
    profiler_->save_events();
    if (recorder_) uplink_.send(ProfileTable{profiler_->profile().table()});
    profiler_.reset();
    if (timetable_.finished(standing_)) wait_for_all();
  }

  void wait_for_all() {
    std::byte nothing{};
    group_.all_reduce({&nothing, 1}, DType::Bool, net::Reduction::Max);
  }

  // Only the first worker stops. The others wait for it in the next step, until they are halted or dismissed.
  void check_in() { stopping_ = (uplink_.check_in() && recorder_) || stopping_; }

  void validate() {
    const models::Metrics metrics = validator_->run([this] { check_in(); });
    if (recorder_) recorder_->check_validation(metrics);
    replica_.remember(MetricsLine::of_validation(position(), metrics.to_json()));
    replica_.owes_validation = false;
    if (timetable_.record(standing_, metrics) && timetable_.stops_early()) {
      for (const auto& [name, weights] : learner_.weights()) replica_.best[name] = weights.clone();
    }
  }

  const Uplink& uplink_;
  net::Communicator& group_;
  Replica& replica_;
  Standing& standing_;
  int64_t log_every_;
  Timetable timetable_;
  models::Model model_;
  std::unique_ptr<Backend> backend_;
  Learner learner_;
  std::optional<data::Loader> loader_;
  std::optional<Validator> validator_;
  std::optional<Recorder> recorder_;
  std::optional<Profiler> profiler_;
  bool stopping_ = false;
  Clock::time_point paced_at_ = Clock::now();
  std::chrono::nanoseconds waited_{};
};

}  // namespace

void run_steps(const Shift& shift) {
  const Job job = job_from_string(shift.order.course.job);
  if (shift.order.source < 0) shift.replica.restore(shift.paths, shift.order);
  job.flag("dry_run") ? dry_run(job, shift) : Loop(job, shift).run();
}

}  // namespace bivy::train
