#include "train/loop.h"

#include <cstdlib>

#include "cpu/backend.h"
#include "data/safetensors.h"
#include "train/job/choices.h"
#include "train/job/groups.h"
#include "train/job/job_file.h"
#include "train/learner.h"
#include "train/profiler.h"
#include "train/recorder.h"
#include "train/validator.h"

namespace bivy::train {
namespace {

// In a checkpoint, the names of the best weights so far begin with this.
constexpr std::string_view kBest = "best/";

struct Restored {
  Standing standing;
  TensorMap variables;
  TensorMap best;
};

Restored restore(const RunPaths& paths, const Train& order) {
  const int64_t step = order.resumed_step;
  if (step == 0)
    return {.variables = order.first_weights.empty() ? TensorMap() : data::read_safetensors(order.first_weights)};
  // The coordinator has warned of any damaged ones.
  const std::optional<Checkpoint> checkpoint = Checkpoints(paths.checkpoints()).latest([](const std::string&) {});
  if (!checkpoint || checkpoint->step != step) {
    throw InputError(
        "a worker cannot find the checkpoint of step {} in {}. Keep the run folder where every worker sees it.", step,
        paths.checkpoints());
  }
  Restored restored{.standing = state_from(*checkpoint->state).standing};
  for (const auto& [name, tensor] : checkpoint->tensors) {
    if (name.starts_with(kBest)) {
      restored.best.emplace(name.substr(kBest.size()), tensor);
    } else {
      restored.variables.emplace(name, tensor);
    }
  }
  return restored;
}

// The same on every worker, or their copies of the model would drift apart.
cpu::Precision agreed_precision(const Job& job, net::Communicator& group, const Uplink& uplink) {
  if (job.text("precision") != "bf16") return cpu::Precision::Float32;
  bool lacking = !cpu::has_bfloat16() && std::getenv("BIVY_EMULATE_BF16") == nullptr;
  group.all_reduce(std::as_writable_bytes(std::span(&lacking, 1)), DType::Bool, net::Reduction::Max);
  if (lacking && group.rank() == 0)
    uplink.send(Note{"A worker's CPU has no bf16 instructions, so this run uses fp32."});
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

void dry_run(const Job& job, const Train& order, TensorMap weights, ThreadPool& pool, net::Communicator& group,
             const Uplink& uplink) {
  const models::Model model = models::model_from_string(order.course.model, "the job's model");
  const std::unique_ptr<Backend> backend = cpu::make_backend(pool, agreed_precision(job, group, uplink));
  Learner learner(model, learner_settings(job, model.graph, 1), std::move(weights), *backend, group);
  data::Loader loader({RunPaths{*job.text("out")}.cache(), order.rows}, order_settings(job), group.rank(),
                      group.size());
  const Estimate estimate =
      measure({.parameters = model.parameters(), .workers = group.size()}, learner, loader, uplink.check_in);
  if (group.rank() == 0) uplink.send(estimate);
}

class Loop {
 public:
  Loop(const Job& job, const Train& order, Restored restored, ThreadPool& pool, net::Communicator& group,
       const Uplink& uplink)
      : uplink_(uplink),
        group_(group),
        cache_(RunPaths{*job.text("out")}.cache()),
        standing_(restored.standing),
        timetable_(job, data::rows_in(order.rows), data::rows_in(order.valid_rows)),
        model_(models::model_from_string(order.course.model, "the job's model")),
        backend_(cpu::make_backend(pool, agreed_precision(job, group, uplink))),
        learner_(model_, learner_settings(job, model_.graph, timetable_.last_step(standing_)),
                 std::move(restored.variables), *backend_, group),
        loader_(data::Cache(cache_, order.rows), order_settings(job), group.rank(), group.size(),
                timetable_.cursor_after(standing_.step)) {
    if (timetable_.stops_early()) best_ = std::move(restored.best);
    if (!order.valid_rows.empty()) {
      validator_.emplace(model_, learner_.weights(), data::Cache(cache_, order.valid_rows), *backend_, group);
    }
    // No worker may still be loading a checkpoint when the first one saves another.
    wait_for_all();
    if (job.flag("profile")) profiler_.emplace(RunPaths{*job.text("out")}, pool, group.rank());
    if (group.rank() == 0) recorder_.emplace(job, order.course, timetable_, standing_, group.size(), uplink.send);
  }

  void run() {
    while (!timetable_.finished(standing_) && !stopping_) {
      step();
      if (profiler_) profiler_->end_step(timetable_.finished(standing_) || stopping_);
    }
    if (profiler_) finish_profile();
    // A run may be resumed only to end where it already is.
    if (!stopping_ && validator_ && !timetable_.stops_early() && standing_.valid_step != standing_.step) validate();
    if (!recorder_) return;
    checkpoint();
    recorder_->finish(best_.empty() ? learner_.weights() : best_,
                      timetable_.finished(standing_) ? Report::Phase::Done : Report::Phase::Stopped);
  }

 private:
  void step() {
    using exec::profiled;
    using enum exec::Profile::Kind;
    exec::Profile* const profile = profiler_ ? &profiler_->profile() : nullptr;
    const data::Batch* batch = nullptr;
    profiled(profile, Input, "waiting for rows", [&] { batch = &loader_.next(); });
    const double loss = learner_.step(*batch, profile);
    ++standing_.step;
    standing_.rows += batch->global_rows;
    if (recorder_) profiled(profile, Other, "metrics", [&] { recorder_->log_step(loss); });
    if (timetable_.validates_after(standing_.step)) profiled(profile, Other, "validation", [&] { validate(); });
    if (recorder_ && recorder_->checkpoint_due()) profiled(profile, Other, "checkpoint", [&] { checkpoint(); });
    check_in();
  }

  void finish_profile() {
    profiler_->save_events();
    if (recorder_) uplink_.send(ProfileTable{profiler_->profile().table()});
    profiler_.reset();
    if (!stopping_) wait_for_all();
  }

  void wait_for_all() {
    std::byte nothing{};
    group_.all_reduce({&nothing, 1}, DType::Bool, net::Reduction::Max);
  }

  void check_in() { stopping_ = uplink_.check_in() || stopping_; }

  void validate() {
    const models::Metrics metrics = validator_->run([this] { check_in(); });
    if (recorder_) recorder_->log_validation(metrics);
    if (timetable_.record(standing_, metrics) && timetable_.stops_early()) {
      for (const auto& [name, weights] : learner_.weights()) best_[name] = weights.clone();
    }
  }

  void checkpoint() {
    TensorMap tensors = learner_.variables();
    for (const auto& [name, weights] : best_) tensors.emplace(std::string(kBest) + name, weights);
    recorder_->checkpoint(tensors);
  }

  const Uplink& uplink_;
  net::Communicator& group_;
  std::string cache_;
  Standing standing_;
  Timetable timetable_;
  models::Model model_;
  std::unique_ptr<Backend> backend_;
  Learner learner_;
  data::Loader loader_;
  std::optional<Validator> validator_;
  std::optional<Recorder> recorder_;
  std::optional<Profiler> profiler_;
  TensorMap best_;
  bool stopping_ = false;
};

}  // namespace

void run_steps(const Train& order, ThreadPool& pool, net::Communicator& group, const Uplink& uplink) {
  const Job job = job_from_string(order.course.job);
  Restored restored = restore({*job.text("out")}, order);
  if (job.flag("dry_run")) {
    dry_run(job, order, std::move(restored.variables), pool, group, uplink);
  } else {
    Loop(job, order, std::move(restored), pool, group, uplink).run();
  }
}

}  // namespace bivy::train
