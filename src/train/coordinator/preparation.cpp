#include "train/coordinator/preparation.h"

#include <fmt/format.h>

#include "base/text.h"
#include "data/storage/storage.h"
#include "models/model.h"
#include "train/kind/model_kind.h"
#include "train/options/defaults.h"
#include "train/options/job_file.h"
#include "train/protocol/timetable.h"
#include "train/run/checkpoints.h"
#include "train/run/model_store.h"

namespace bivy::train {
namespace {

/// A job that goes on from a model, and names none, is of that model's kind.
void follow_warm_start(Job& job) {
  const std::optional<std::string> path = job.text("init_from");
  if (!path || job.is_given("model") || !data::exists(*path)) return;
  const std::string_view kind = kind_of(models::open_model(*path).model).name();
  job.set("model", kind == kOwnModel ? *path : std::string(kind));
  job.check();
}

}  // namespace

Preparation::Preparation(Job job, const RunPaths& paths, const Observer& observer)
    : job_(std::move(job)), observer_(observer), paths_(paths) {
  if (const auto checkpoint =
          job_.flag("resume") ? Checkpoints(paths.checkpoints()).latest(observer.note) : std::nullopt) {
    earlier_ = state_from(*checkpoint->state);
  } else if (job_.flag("resume") && ModelStore(paths).holds_trained_model()) {
    throw InputError(
        "cannot resume, because {} has a model but no checkpoint. Restore its checkpoints, start anew with "
        "--overwrite, or go on from the model with --init-from and another --out.",
        paths.root);
  }
  // A run that starts anew takes each lake table as it is now, unless it was submitted with them.
  if (job_.flag("resume") && !earlier_ && (job_.flag("detach") || !data::exists(paths.still_wanted())))
    data::remove_tree(paths.lake_snapshots());
  follow_warm_start(job_);
  Preparer::Setting setting{job_, paths_, observer};
  if (job_.streams()) {
    if (earlier_ && !job_.integer("steps")) {
      if (const auto steps = job_from_string(earlier_->plan.job).integer("steps")) job_.set("steps", *steps);
    }
    stream_.emplace(job_, paths_, observer, earlier_);
    job_.fill("epochs", int64_t{1});
    setting.first_step = stream_->first_step();
    setting.reword = std::bind_front(&Stream::reword, &*stream_);
    setting.adapt = [this](data::ReadOptions options) {
      options.is_stream = true;
      return earlier_ ? model_of(earlier_->plan).reading(options) : options;
    };
  } else {
    setting.adapt = [this](data::ReadOptions options) {
      options.copies = paths_.data_copies();
      return options;
    };
  }
  on_files([&] { preparer_ = kind_of(job_).open(setting); });
  if (earlier_) resume();
}

void Preparation::on_files(const std::function<void()>& work) {
  if (!stream_) {
    work();
    return;
  }
  const Value data = job_.value("data");
  const std::optional<std::string> bad_rows = job_.text("bad_rows");
  job_.read_stretch(stream_->file());
  if (bad_rows) job_.set("bad_rows", bad_rows_after(*bad_rows, stream_->first_step()));
  try {
    work();
  } catch (const InputError& error) {
    throw InputError("{}", stream_->reword(error.what()));
  }
  job_.set("data", data);
  if (bad_rows) job_.set("bad_rows", *bad_rows);
}

void Preparation::resume() {
  const RunState& earlier = *earlier_;
  Job earlier_job = job_from_string(earlier.plan.job);
  if (earlier_job.streams() && !stream_) {
    throw InputError("cannot resume, because the run was on a stream. Give that, or use --init-from.");
  }
  if (earlier_job.tunes() != job_.tunes()) {
    throw InputError("cannot resume, because the run was made by `bivy {}`. Use that, or start anew with --overwrite.",
                     earlier_job.tunes() ? "tune" : "train");
  }
  // The data and the model are known by their contents, so they may have moved.
  if (preparer_->origin() != earlier.plan.origin) {
    throw InputError(
        "cannot resume, because the run is of another model. Give that one, or start anew with --overwrite.");
  }
  earlier_job.set("model", job_.value("model"));
  earlier_job.set("data", job_.value("data"));
  if (!earlier_job.texts("valid").empty() && !job_.texts("valid").empty())
    earlier_job.set("valid", job_.value("valid"));
  settle_from(job_, earlier_job);
  job_.check();  // an inherited length may leave a given option without use
  job_.check_resumes(earlier_job);
  const bool rows_may_differ = stream_ || (observer_.read_again && earlier.plan.epoch_steps > 0);
  if (!rows_may_differ) check_unchanged(preparer_->table(), earlier.plan.data);
  if (!job_.tunes()) observer_.note(fmt::format("Resuming after step {}.", with_commas(earlier.progress.step)));
}

void Preparation::check_length(const Train& order) const {
  const Timetable timetable = timetable_of(job_, order);
  if (const int64_t last = timetable.last_step(progress()); last < order.resumed_step) {
    throw InputError(
        "the run has taken {}, and this job asks for {}. Raise --epochs or --steps, or start anew with --overwrite.",
        counted(order.resumed_step, "step"), with_commas(last));
  }
}

Supply* Preparation::supply() {
  if (stream_) return &*stream_;
  return fresh_epochs_ ? &*fresh_epochs_ : nullptr;
}

Train Preparation::finish(PieceRunner& runner) {
  Train order{.plan = earlier_ ? earlier_->plan : RunPlan(), .resumed_step = progress().step};
  order.plan.data = preparer_->table().fingerprint();
  order.plan.origin = preparer_->origin();
  std::string task;
  on_files([&] { task = preparer_->prepare(runner, order); });
  if (!paths_.data_copies().empty()) data::remove_tree(paths_.data_copies());
  if (stream_) stream_->begin(job_, order);
  if (job_.flag("dry_run")) {
    constexpr int64_t kRoundsToTime = 6;
    job_.set("epochs", std::string(kAuto));
    job_.set("steps", kRoundsToTime * (job_.text("strategy") == "average" ? *job_.integer("strategy.local_steps") : 1));
  }
  order.plan.job = to_string(job_);
  if (job_.flag("dry_run")) return order;
  if (observer_.read_again) {
    fresh_epochs_.emplace(job_, paths_, observer_, order);
  } else {
    order.plan.epoch_steps = 0;
  }
  if (!job_.tunes()) check_length(order);
  observer_.note(stream_ ? task + " Those are the first of the stream." : task);
  return order;
}

}  // namespace bivy::train
