#include "train/kinds/imported/text_design.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "data/loader/order.h"
#include "data/table/table_file.h"
#include "features/fit_column.h"
#include "features/tokenizer.h"
#include "models/classes.h"
#include "models/text/tasks.h"
#include "train/options/defaults.h"

namespace bivy::train {
namespace {

namespace text = models::text;

/// Without `--text`: those of the kind text, or the one that has that name, or the only one that has no other use.
Texts text_columns(const Job& job, const data::Table& table) {
  if (!job.texts("text").empty()) return job.texts("text");
  Texts said;
  for (const auto& [path, value] : job.column_values()) {
    if (path.second == "kind" && value == Value(std::string("text")))
      said.push_back(table.column_named(path.first, "columns"));
  }
  std::ranges::sort(said, {}, [&](const std::string& name) {
    return std::ranges::find(table.columns(), name) - table.columns().begin();
  });
  if (!said.empty()) return said;
  Texts spare = table.columns();
  for (const Texts& taken : {job.labels(), job.texts("ignore")}) {
    for (const std::string& name : taken) std::erase(spare, table.column_named(name, "the job"));
  }
  if (spare.size() == 1) return spare;
  if (std::ranges::count(spare, "text") > 0) return {"text"};
  throw InputError("name the column of text with --text. The columns are {}.", quote_list(table.columns(), 30));
}

/// The rates that suit models of 10, 85 and 300 million weights beside their embeddings lie on this curve.
double fine_tuning_rate(const Graph& graph) {
  std::vector<int64_t> sizes;
  for (const auto& [name, variable] : graph.variables()) sizes.push_back(element_count(variable.shape));
  const auto weights = static_cast<double>(std::reduce(sizes.begin(), sizes.end()) - std::ranges::max(sizes));
  return *number_in(fmt::format("{:.1g}", std::min(4e-5 * std::pow(85e6 / weights, 0.7), 2e-4)));
}

/// A small table gets more passes, since a new head takes some steps to learn.
int64_t fine_tuning_epochs(int64_t rows, int64_t batch) {
  constexpr int64_t kUsualSteps = 1200;
  constexpr int64_t kManyRows = 500'000;
  const int64_t steps = data::steps_per_epoch(std::max<int64_t>(rows, 1), batch);
  return std::clamp<int64_t>((kUsualSteps + steps - 1) / steps, rows < kManyRows ? 3 : 1, 20);
}

void settle_fine_tuning(Job& job, int64_t rows, bool learns_pairs) {
  constexpr int64_t kFewestRowsToSplit = 200;
  constexpr double kMostRowsHeldOut = 10'000;
  job.fill("batch", int64_t{32});
  if (has_length(job) || job.streams() || job.integer("patience")) return;
  job.fill("epochs", learns_pairs ? std::min<int64_t>(fine_tuning_epochs(rows, *job.integer("batch")), 3)
                                  : fine_tuning_epochs(rows, *job.integer("batch")));
  if (rows >= kFewestRowsToSplit) job.fill("valid", std::min(0.1, kMostRowsHeldOut / static_cast<double>(rows)));
}

class TextDesign final : public Design {
 public:
  using Design::Design;

 private:
  void settle(models::Model& model, Job& job, const data::Table& table) override {
    if (!job.named(kInputs).empty() || job.text("model.loss")) {
      throw InputError(
          "a model of text reads the columns of --text, and its label says which loss it needs. "
          "Leave out inputs and model.loss.");
    }
    if (job.number("model.dropout") > 0) {
      throw InputError("model.dropout can only be 0 here, which turns the model's own off. Set others in config.json.");
    }
    Texts columns = text_columns(job, table);
    for (std::string& column : columns) column = table.column_named(column, "--text");
    text::read_columns(model, columns, job.integer("max_length"));
    if (columns.size() == 2 && !job.text("label")) job.set("label", columns[1]);
    learns_pairs_ = columns.size() == 2 && job.labels() == Texts{columns[1]};
    if (learns_pairs_ && job.text("weight")) throw InputError("--weight needs a --label. Leave it out.");

    // Kept in the model, for the jobs that go on from it.
    model.optimizer.options = {{"lr", fmt::format("{}", fine_tuning_rate(model.graph))}};
    job.fill("lr", fine_tuning_rate(model.graph));
    if (!job.is_given("optimizer") && !job.is_given("optimizer.clip_norm")) job.set("optimizer.clip_norm", 1.0);
    if (!job.is_given("schedule") && !job.streams() && !job.integer("patience")) {
      job.set("schedule", std::string("linear"));
      if (!job.is_given("schedule.warmup_steps") && !job.is_given("schedule.warmup")) job.set("schedule.warmup", 0.1);
    }
  }

  Texts match_new(models::Model& model, const Job& job, const data::Table& /*table*/,
                  const Observer& /*observer*/) override {
    const features::Raw& tokens = model.preprocessing.raw.at(0);
    Texts to_scan = job.labels();
    for (const std::string& label : to_scan) {
      if (!learns_pairs_ && (label == tokens.column || label == tokens.second_column)) {
        throw InputError("--text names the label {}. Leave it out of one of them.", quote(label));
      }
    }
    // To refuse it before any worker has started.
    const features::Tokenizer tried(model.preprocessing.tokenizer, tokens.shape[0], !tokens.second_column.empty());
    if (job.text("weight")) to_scan.push_back(*job.text("weight"));
    return to_scan;
  }

  void build(models::Model& model, Job& job, const Survey& survey, const Observer& observer) override {
    const bool has_dropout = job.number("model.dropout") != 0;
    settle_fine_tuning(job, survey.profile.rows(), learns_pairs_);
    if (learns_pairs_) {
      observer.note(
          "With two columns of text and no label, the model learns embeddings that bring each pair together.");
      text::embed_pairs(model, has_dropout);
      return;
    }
    fit_labels(model.preprocessing, survey, observer);
    const bool keeps_head = adopt_head(model, job, survey.settings);
    if (!keeps_head && text::trained_scores(model)) {
      observer.note("The model's head is for other labels, so it gets a new one.");
    }
    if (!keeps_head) new_head_ = text::Source(model).head;
    // A head without a bias cannot be shifted back on export.
    for (features::Label* label : model.preprocessing.labels()) {
      if (!text::Source(model).has_bias) label->mean = 0;
    }
    text::predict_labels(model, keeps_head, has_dropout);
  }

  bool starts_anew(const std::string& variable) const override {
    return !new_head_.empty() && (variable == new_head_ + ".weight" || variable == new_head_ + ".bias");
  }

  static void fit_labels(features::Preprocessing& preprocessing, const Survey& survey, const Observer& observer) {
    const features::Settings& settings = survey.settings;
    const features::Judge judge(survey.profile, settings);
    const auto fitted = [&](const std::string& name) {
      features::ColumnFit fit = features::fit_column(*survey.profile.column(name), judge, settings, {});
      if (!fit.verdict.problem.empty()) throw InputError("{}", fit.verdict.problem);
      std::ranges::for_each(fit.notes, observer.note);
      return fit;
    };
    preprocessing.label = *fitted(settings.label).label;
    for (const std::string& name : settings.extra_labels) preprocessing.extra_labels.push_back(*fitted(name).label);
    if (!settings.weight.empty()) preprocessing.weight = fitted(settings.weight).weight;
  }

  /// Whether the model's trained head is for this label. If so, the label takes its order of classes and its units.
  static bool adopt_head(models::Model& model, const Job& job, const features::Settings& settings) {
    features::Label& label = model.preprocessing.label;
    const auto order_as = [&](const Texts& names) {
      const features::Label own = models::named_classes(names);
      if (own.classes.empty()) return;
      const features::FittedForNetwork fitted{.label = label, .numbers_classes = true};
      label = models::in_own_order(own, fitted, settings).value_or(label);
    };
    order_as(job.texts("model.classes"));
    const std::optional<int64_t> scores = text::trained_scores(model);
    const Texts names = text::Source(model).classes;
    const auto is_named = [&](const std::string& name) {
      return std::ranges::count(names, data::folded(name), data::folded) > 0;
    };
    const bool has_its_names = !label.classes.empty() && std::ranges::all_of(label.classes, is_named);
    if (scores > 1 && has_its_names && !job.is_given("model.classes")) order_as(names);
    // Numbers are taken for positions, and so are any classes where the head has no names.
    const bool is_by_position = names.empty() || label.type != features::LabelType::Text || scores == 1;
    if (!scores || scores != text::scores_needed(model.preprocessing, scores) || !(has_its_names || is_by_position)) {
      return false;
    }
    for (features::Label* one : model.preprocessing.labels()) {
      one->mean = 0;
      one->scale = 1;
    }
    return true;
  }

  bool learns_pairs_ = false;
  /// The name of its last layer, unless that is kept.
  std::string new_head_;
};

}  // namespace

std::unique_ptr<Design> text_design(const Job& job) { return std::make_unique<TextDesign>(job); }

}  // namespace bivy::train
