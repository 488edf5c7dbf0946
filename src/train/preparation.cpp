#include "train/preparation.h"

#include <fmt/format.h>

#include "base/text.h"
#include "features/fit.h"
#include "models/model.h"
#include "train/job/choices.h"
#include "train/job/defaults.h"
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

int64_t parameters_in(const Graph& graph) {
  int64_t count = 0;
  for (const auto& [name, variable] : graph.variables()) {
    if (variable.role == Variable::Role::Parameter) count += element_count(variable.shape);
  }
  return count;
}

std::string describe_task(const models::Model& model, const Train& order) {
  const features::Label& label = model.preprocessing.label;
  const int64_t valid_rows = data::rows_in(order.valid_rows);
  return fmt::format("Predicting {} ({}) from {}, with {}. Training on {}{}.", quote(label.column),
                     label.classes.empty() ? "regression" : fmt::format("{} classes", label.classes.size()),
                     counted(std::ssize(model.preprocessing.features), "column"),
                     counted(parameters_in(model.graph), "parameter"), counted(data::rows_in(order.rows), "row"),
                     valid_rows > 0 ? ", validating on " + with_commas(valid_rows) : "");
}

}  // namespace

Preparation::Preparation(Job job, const RunPaths& paths, const Observer& observer)
    : job_(std::move(job)), observer_(observer), table_(open("data", read_options(job_))) {
  if (!job_.text("label")) {
    throw InputError("name the column to predict with --label. The columns are {}.", quote_list(table_.columns(), 30));
  }
  match_column_names(job_, table_);
  if (!job_.flag("resume")) return;
  if (const std::optional<Checkpoint> checkpoint = Checkpoints(paths.checkpoints()).latest(observer.note)) {
    resume(state_from(*checkpoint->state));
  }
}

data::Table Preparation::open(std::string_view key, const data::ReadOptions& options) const {
  data::Table table = data::Table::open(job_.texts(key), options);
  for (const std::string& note : table.notes()) observer_.note(note);
  return table;
}

void Preparation::resume(RunState earlier) {
  Job earlier_job = job_from_string(earlier.course.job);
  // The data is known by its contents, so it may have moved.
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

std::string Preparation::design_model(const features::Profile& profile) {
  const features::FitOptions options = settle_fitting(job_, profile.rows(), std::ssize(table_.columns()));
  features::Fitted fitted = features::fit(profile, column_settings(job_), options);
  for (const std::string& note : fitted.notes) observer_.note(note);
  settle_training(job_, profile.rows(), fitted.preprocessing);
  const Texts given = job_.texts("column_names");
  return to_string(models::Model{.graph = models::tabular_graph(fitted.preprocessing, tabular_shape(job_)),
                                 .preprocessing = fitted.preprocessing,
                                 .header = {given.empty() ? table_.columns() : given, !given.empty()}});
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
  if (!job_.texts("valid").empty()) valid = open("valid", read_options(job_));
  if (valid && earlier_) check_unchanged(*valid, earlier_->course.valid_data);

  Scanned scanned = scan_table(crew, table_, column_settings(job_), observer_);
  Train order{.resumed_step = standing().step};
  order.course = {.model = earlier_ ? earlier_->course.model : design_model(scanned.profile),
                  .data = table_.fingerprint(),
                  .valid_data = valid ? valid->fingerprint() : ""};
  order.course.job = to_string(job_);

  const UseTable use = {.model = order.course.model,
                        .name = "rows",
                        .holdout = job_.number("valid").value_or(0),
                        .first_rows = std::move(scanned.first_rows)};
  Encoded encoded = encode_table(crew, table_, use, observer_);
  order.rows = std::move(encoded.kept);
  order.valid_rows = std::move(encoded.held_out);
  if (data::rows_in(order.rows) + data::rows_in(order.valid_rows) != scanned.profile.rows()) {
    throw InputError("the data changed while it was being read. Start again once it is fully written.");
  }
  if (valid) {
    order.valid_rows = encode_table(crew, *valid, {.model = use.model, .name = "validation"}, observer_).kept;
    if (order.valid_rows.empty())
      throw InputError("--valid: the data has no rows. Give other files, or a share such as 0.1.");
  }
  check_length(order);
  observer_.note(describe_task(models::model_from_string(order.course.model, "the job's model"), order));
  return order;
}

}  // namespace bivy::train
