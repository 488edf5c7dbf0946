#include "train/prepare/design.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "data/storage/find_files.h"
#include "data/storage/storage.h"
#include "features/drift.h"
#include "features/kinds/category_growth.h"
#include "models/classes.h"
#include "models/network.h"
#include "train/kind/model_kind.h"
#include "train/options/choices.h"
#include "train/options/defaults.h"
#include "train/options/parts.h"
#include "train/prepare/images.h"
#include "train/prepare/keyed_tables.h"
#include "train/rows/model_source.h"

namespace bivy::train {
namespace {

// Without the classes and the pixel range, which a resumed run has from its checkpoint, or the optimizer, whose options
// are compared one by one.
std::string fingerprint_of(models::Model model) {
  if (!model.connected()) model.preprocessing.label = {};
  model.optimizer = {};
  model.kind.clear();
  for (features::Raw& raw : model.preprocessing.raw) raw.white = 1;
  return std::to_string(named_stream(0, to_string(model)));
}

// A model that has been trained keeps the way in which it reads a table.
void check_keeps_feeding(const Job& job, const models::Model& model) {
  const Texts columns = model.preprocessing.label_columns();
  if (job.is_given("extra_labels") && !std::ranges::is_permutation(job.labels(), columns)) {
    throw InputError("a trained model keeps its labels. Leave out --label.");
  }
  if (job.text("label") && std::ranges::count(columns, *job.text("label")) == 0) {
    throw InputError("the model was trained to predict {}. Leave out --label.",
                     columns.empty() ? "no column" : quote_list(columns));
  }
  const std::vector<const features::Label*> labels = model.preprocessing.labels();
  if (const std::optional<features::Objective> asked = objective_of(job)) {
    const auto has_it = [&](const features::Label* one) {
      const features::Objective& own = one->objective;
      return one->classes.empty() && own.loss == asked->loss && own.exposure == asked->exposure &&
             own.group == asked->group && own.quantiles == asked->quantiles &&
             (!job.is_given("model.tweedie_power") || own.tweedie_power == asked->tweedie_power) &&
             (asked->delta == 0 || std::abs((own.delta * one->scale) - asked->delta) < 1e-6 * asked->delta);
    };
    if (std::ranges::none_of(labels, has_it))
      throw InputError("a trained model keeps its loss. Leave out --loss, its settings and --exposure.");
  }
  if (const Texts classes = job.texts("model.classes");
      !classes.empty() && models::named_classes(classes).classes != model.preprocessing.label.classes) {
    throw InputError("a trained model keeps its classes. Leave out model.classes.");
  }
  // The job of each day may repeat the first day's settings.
  if (job.text("init_from") &&
      job.text("weight").value_or("") == (model.preprocessing.weight ? model.preprocessing.weight->column : ""))
    return;
  if (!job.named(kInputs).empty() || !job.column_values().empty() || job.text("model.loss") || job.text("weight")) {
    throw InputError(
        "a trained model keeps its preprocessing and its loss. Leave out the keys under inputs "
        "and columns, model.loss and --weight.");
  }
}

void check_ranks_rows(const Job& job, const features::Profile& profile) {
  constexpr double kMostGroupsForRow = 0.95;  // the count of many groups is an estimate
  const std::optional<std::string> column = job.text("group");
  if (!column || job.streams() || profile.rows() == 0) return;
  if (static_cast<double>(profile.distinct(*column).value_or(0)) > kMostGroupsForRow * profile.rows()) {
    throw InputError(
        "--group: nearly every row has its own value of {}, so there is nothing to rank. Name the column that a "
        "list's rows share, such as the query.",
        quote(*column));
  }
}

/// A network's own loss may take no target.
bool needs_label(const models::Model& model) {
  return !model.graph.outputs().contains(kLoss) || !model.preprocessing.label_columns().empty();
}

/// The fitted columns, for their new values. A table that has only those is searched for ids that group its rows too.
Texts columns_to_continue(const features::Preprocessing& preprocessing, Texts needed, const data::Table& table) {
  for (const features::Raw& raw : preprocessing.raw) {
    if (raw.is_label()) continue;
    std::erase(needed, raw.column);
    std::erase(needed, raw.second_column);
  }
  if (!preprocessing.raw.empty()) return needed;
  std::set<std::string> known;
  for (const std::string& name : needed) known.insert(table.column_named(name, "the model"));
  for (const std::string& name : table.columns()) {
    if (!known.contains(name) && table.has_column(name)) needed.push_back(name);
  }
  return needed;
}

}  // namespace

Design::Design(const Job& job) {
  const std::optional<std::string> earlier = job.text("init_from");
  if (!earlier && !job.has_own_model()) return;
  if (earlier && job.text("out") && data::is_within(*earlier, *job.text("out"))) {
    throw InputError(
        "--init-from: the new run would replace the one that it starts from. Pass another --out, or copy the "
        "model elsewhere and start from the copy.");
  }
  const std::string path = earlier ? *earlier : model_path(job);
  if (!earlier && !data::exists(path)) {
    throw InputError("--model: there is no {}. Give {}, a saved Bivy model, a run folder, an ONNX file or hf:NAME.",
                     path, fmt::join(words_of(find_option("model")->rules.choices), ", "));
  }
  given_ = open_stored_model(path, job, [&](std::string_view note) { notes_.emplace_back(note); });
  if (earlier && !given_->model.connected())
    throw InputError("--init-from: {} has not been trained. Give it as --model.", path);
  fingerprint_ = fingerprint_of(given_->model);
}

data::ReadOptions Design::reading(const Job& job) const {
  if (!given_) return read_options(job);
  data::ReadOptions options = given_->model.reading(read_options(job));
  options.optional_column.clear();
  return options;
}

void Design::match(Job& job, const data::Table& table, const Observer& observer) {
  std::ranges::for_each(notes_, observer.note);
  if (given_ && !given_->model.connected()) {
    settle(given_->model, job, table);
  } else if (given_) {
    follow_text_options(given_->model, job);
    const std::string& label = given_->model.preprocessing.label.column;
    if (!job.text("label") && !label.empty()) job.set("label", label);
  }
  if (given_) adopt_optimizer(job, given_->model.optimizer);
  if (!job.text("label") && (!given_ || needs_label(given_->model))) {
    throw InputError("name the column to predict with --label. The columns are {}.", quote_list(table.columns(), 30));
  }
  match_column_names(job, table);
  models::Model empty;
  models::Model& model = given_ ? given_->model : empty;
  columns_to_scan_ = model.connected() ? match_trained(job, table, observer) : match_new(model, job, table, observer);
  const std::optional<std::string> time = job.text("valid_time");
  if (time && std::ranges::count(columns_to_scan_, *time) == 0) columns_to_scan_.push_back(*time);
  // The scan counts the rows too.
  if (columns_to_scan_.empty())
    columns_to_scan_ = {table.column_named(model.preprocessing.raw.at(0).column, "the model")};
}

Texts Design::match_trained(const Job& job, const data::Table& table, const Observer& observer) const {
  check_keeps_feeding(job, given_->model);
  if (!job.column_values().empty() || job.text("model.loss")) {
    observer.note(
        "The model keeps its columns and its loss. Of those settings, only min_count, max_vocabulary, those of keyed "
        "tables and those that say how to read a column apply.");
  }
  const features::Preprocessing& preprocessing = given_->model.preprocessing;
  const Texts needed = preprocessing.columns(table.columns(), true);
  for (const std::string& name : job.texts("ignore")) {
    if (std::ranges::count(needed, name) > 0)
      throw InputError("--ignore: a trained model keeps its column {}. Leave it out.", quote(name));
  }
  if (job.text("init_from")) return columns_to_continue(preprocessing, needed, table);
  return job.text("label") ? Texts{*job.text("label")} : Texts();
}

void Design::settle(models::Model& /*model*/, Job& /*job*/, const data::Table& /*table*/) {}

Texts Design::match_new(models::Model& /*model*/, const Job& /*job*/, const data::Table& table,
                        const Observer& /*observer*/) {
  return table.columns();
}

bool Design::grow(models::StoredModel& /*trained*/, Job& /*job*/, const features::Profile& /*profile*/,
                  const Observer& /*observer*/) {
  return false;
}

void Design::follow_label(models::Model& /*model*/, const Job& /*job*/,
                          const features::SplitCensus::Choice& /*training*/) const {}

features::Categories Design::known_categories() const {
  features::Categories names;
  if (!given_) return names;
  for (const features::Feature& feature : given_->model.preprocessing.features) {
    if (feature.kind() == features::kCategory) names[feature.column] = 0;
  }
  return names;
}

models::StoredModel Design::finish(Job& job, const data::Table& table, const features::Profile& profile,
                                   const Observer& observer) {
  models::StoredModel trained = given_ ? std::move(*given_) : models::StoredModel();
  models::Model& model = trained.model;
  Survey survey{table, profile, column_settings(job)};
  if (!job.has_own_model()) survey.associations = features::associations_in(table, profile, survey.settings.label);
  is_new_ = !model.connected();
  model.kind = (is_new_ ? kind_of(job) : kind_of(model)).name();
  settle_folds(job, profile.rows());
  check_ranks_rows(job, profile);
  if (is_new_) {
    build(model, job, survey, observer);
    std::erase_if(trained.weights, [this](const auto& weight) { return starts_anew(weight.first); });
  } else {
    continue_model(trained, job, profile, observer);
  }
  settle_keyed_tables(model, job, survey.settings);
  features::note_distributions(model.preprocessing, profile, survey.settings);
  if (const std::optional<std::string> column = job.text("valid_group")) {
    groups_ = {*column};
  } else if (const std::string& ranked = model.preprocessing.label.objective.group;
             !ranked.empty() && !job.text("valid_time")) {
    groups_ = {ranked};
  } else if (!job.has_own_model() && !job.text("valid_time")) {
    groups_ = features::row_groups(profile, survey.settings, survey.associations, model.preprocessing);
  }
  settle_images(job, model, table, is_new_);
  if (profile.rows() == 0) throw InputError("The data has no rows. Check that the files hold more than a header.");
  settle_training(job, profile.rows(), models::fixed_batch(model.graph));
  check_batch_parts(job, model.graph);
  if (const Texts names = job.texts("column_names"); !model.connected() || !names.empty()) {
    model.header = {names.empty() ? table.columns() : names, !names.empty(), model.header.numbering};
  }
  if (table.numbering()) model.header.numbering = table.numbering();
  return trained;
}

void Design::continue_model(models::StoredModel& trained, Job& job, const features::Profile& profile,
                            const Observer& observer) {
  features::Preprocessing& preprocessing = trained.model.preprocessing;
  // A network's own loss may have no use for its label, and a stream's first rows may well be of one class.
  const bool learns_label = trained.model.graph.outputs().contains(kProbabilities) ||
                            std::ranges::none_of(preprocessing.raw, &features::Raw::is_label);
  if (learns_label && job.text("label") && !job.streams()) features::check_label_varies(profile, *job.text("label"));
  if (!job.text("init_from")) return;
  preprocessing.read_as(job.columns(), /*refuses_others=*/false);
  if (grow(trained, job, profile, observer)) return;
  features::refuse_new_values(preprocessing, profile, column_settings(job));
  job.set("model", *job.text("init_from"));  // for its defaults
}

void Design::refit_label(models::Model& model, const Job& job, const features::SplitCensus::Choice& training) const {
  if (!is_new_) return;
  features::Label& label = model.preprocessing.label;
  for (int64_t index = 0; index < std::ssize(label.counts); ++index) {
    label.counts[index] = training.counts.contains(index) ? training.counts.at(index) : 0;
  }
  follow_label(model, job, training);
}

}  // namespace bivy::train
