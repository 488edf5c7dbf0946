#include "train/preparation.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "data/safetensors.h"
#include "models/model.h"
#include "train/job/choices.h"
#include "train/job/defaults.h"
#include "train/job/groups.h"
#include "train/job/job_file.h"
#include "train/store/checkpoints.h"
#include "train/table_passes.h"
#include "train/timetable.h"

namespace bivy::train {
namespace {

void check_unchanged(const data::Table& table, std::string_view fingerprint) {
  if (const std::string changes = table.changes_since(fingerprint); !changes.empty()) {
    throw InputError("cannot resume, because the data has changed: {}. Restore it, or start anew with --overwrite.",
                     changes);
  }
}

std::string describe_task(const Job& job, const models::Model& model, const Train& order) {
  const features::Preprocessing& preprocessing = model.preprocessing;
  const size_t classes = preprocessing.label.classes.size();
  const int64_t columns =
      std::ssize(preprocessing.features) + std::ranges::count(preprocessing.raw, false, &features::Raw::is_label);
  const int64_t valid_rows = data::rows_in(order.valid_rows);
  return fmt::format("Predicting {}{} from {}, with {}. Training on {}{}.", quote(preprocessing.label.column),
                     classes > 0           ? fmt::format(" ({} classes)", classes)
                     : job.has_own_model() ? ""
                                           : " (regression)",
                     counted(columns, "column"), counted(model.parameters(), "parameter"),
                     counted(data::rows_in(order.rows), "row"),
                     valid_rows > 0 ? ", validating on " + with_commas(valid_rows) : "");
}

/// How many of the first pieces hold a whole batch, and so are enough for a dry run.
int64_t pieces_for_one_batch(const Job& job, const std::vector<int64_t>& first_rows) {
  return std::ranges::lower_bound(first_rows.begin(), first_rows.end() - 1, *job.integer("batch")) - first_rows.begin();
}

}  // namespace

Preparation::Preparation(Job job, const RunPaths& paths, const Observer& observer)
    : job_(std::move(job)),
      observer_(observer),
      paths_(paths),
      design_(job_),
      reading_(design_.reading(job_)),
      table_(open("data")) {
  design_.match(job_, table_, observer);
  if (!job_.flag("resume")) return;
  if (const std::optional<Checkpoint> checkpoint = Checkpoints(paths.checkpoints()).latest(observer.note)) {
    resume(state_from(*checkpoint->state));
  }
}

data::Table Preparation::open(std::string_view key) const {
  data::Table table = data::Table::open(job_.texts(key), reading_);
  for (const std::string& note : table.notes()) observer_.note(note);
  return table;
}

void Preparation::resume(RunState earlier) {
  Job earlier_job = job_from_string(earlier.course.job);
  // The data and the model are known by their contents, so they may have moved.
  if (design_.fingerprint() != earlier.course.origin) {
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
  check_unchanged(table_, earlier.course.data);
  observer_.note(fmt::format("Resuming after step {}.", with_commas(earlier.standing.step)));
  earlier_ = std::move(earlier);
}

void Preparation::design_model(const features::Profile& profile, Train& order) {
  const models::TrainedModel trained = design_.finish(job_, table_, profile, observer_);
  parameter_settings(job_, trained.model.graph);  // to refuse a wrong group before the data is encoded
  order.course.model = to_string(trained.model);
  if (trained.weights.empty()) return;
  order.first_weights = "first-weights.safetensors";
  data::write_safetensors(data::join_path(paths_.cache(), order.first_weights), trained.weights);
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
  std::optional<data::Table> valid;
  if (!job_.texts("valid").empty()) valid = open("valid");
  if (valid && earlier_) check_unchanged(*valid, earlier_->course.valid_data);

  Scanned scanned = scan_table(crew, table_, design_.columns_to_scan(), column_settings(job_), observer_);
  Train order{.course = {.data = table_.fingerprint(),
                         .valid_data = valid ? valid->fingerprint() : "",
                         .origin = design_.fingerprint()},
              .resumed_step = standing().step};
  if (earlier_) {
    order.course.model = earlier_->course.model;
  } else {
    design_model(scanned.profile, order);
  }
  order.course.job = to_string(job_);

  UseTable use = {.model = order.course.model, .name = "rows"};
  if (job_.flag("dry_run")) {
    order.rows = encode_table(crew, table_, use, pieces_for_one_batch(job_, scanned.first_rows), observer_).kept;
    return order;
  }
  use.holdout = job_.number("valid").value_or(0);
  use.first_rows = std::move(scanned.first_rows);
  Encoded encoded = encode_table(crew, table_, use, std::ssize(table_.pieces()), observer_);
  order.rows = std::move(encoded.kept);
  order.valid_rows = std::move(encoded.held_out);
  if (data::rows_in(order.rows) + data::rows_in(order.valid_rows) != scanned.profile.rows()) {
    throw InputError("the data changed while it was being read. Start again once it is fully written.");
  }
  if (valid) {
    use = {.model = order.course.model, .name = "validation"};
    order.valid_rows = encode_table(crew, *valid, use, std::ssize(valid->pieces()), observer_).kept;
    if (order.valid_rows.empty()) {
      throw InputError("--valid: the data has no rows. Give other files, or a share such as 0.1.");
    }
  }
  check_length(order);
  observer_.note(describe_task(job_, models::model_from_string(order.course.model, "the job's model"), order));
  return order;
}

}  // namespace bivy::train
