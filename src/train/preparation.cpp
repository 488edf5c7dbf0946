#include "train/preparation.h"

#include <fmt/format.h>

#include "base/text.h"
#include "train/job/defaults.h"
#include "train/job/job_file.h"
#include "train/store/checkpoints.h"
#include "train/timetable.h"

namespace bivy::train {

void check_unchanged(const data::Table& table, std::string_view fingerprint) {
  if (const std::string changes = table.changes_since(fingerprint); !changes.empty()) {
    throw InputError("cannot resume, because the data has changed: {}. Restore it, or start anew with --overwrite.",
                     changes);
  }
}

Preparation::Preparation(Job job, const RunPaths& paths, const Observer& observer)
    : job_(std::move(job)),
      observer_(observer),
      paths_(paths),
      intake_((job_.text("model") == "swivel" ? swivel_intake : table_intake)({job_, paths_, observer})) {
  if (!job_.flag("resume")) return;
  if (const std::optional<Checkpoint> checkpoint = Checkpoints(paths.checkpoints()).latest(observer.note)) {
    resume(state_from(*checkpoint->state));
  }
}

void Preparation::resume(RunState earlier) {
  Job earlier_job = job_from_string(earlier.course.job);
  // The data and the model are known by their contents, so they may have moved.
  if (intake_->origin() != earlier.course.origin) {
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
  check_unchanged(intake_->table(), earlier.course.data);
  observer_.note(fmt::format("Resuming after step {}.", with_commas(earlier.standing.step)));
  earlier_ = std::move(earlier);
}

void Preparation::check_length(const Train& order) const {
  const Timetable timetable(job_, data::rows_in(order.rows), data::rows_in(order.valid_rows));
  if (const int64_t last = timetable.last_step(standing()); last < order.resumed_step) {
    throw InputError(
        "the run has taken {}, and this job asks for {}. Raise --epochs or --steps, or start anew with --overwrite.",
        counted(order.resumed_step, "step"), with_commas(last));
  }
}

Train Preparation::finish(Crew& crew) {
  Train order{.course = earlier_ ? earlier_->course : Course(), .resumed_step = standing().step};
  order.course.data = intake_->table().fingerprint();
  order.course.origin = intake_->origin();
  const std::string task = intake_->prepare(crew, order);
  order.course.job = to_string(job_);
  if (job_.flag("dry_run")) return order;
  check_length(order);
  observer_.note(task);
  return order;
}

}  // namespace bivy::train
