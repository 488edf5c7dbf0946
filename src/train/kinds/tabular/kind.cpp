#include "train/kinds/tabular/kind.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "features/kinds/category.h"
#include "train/kinds/tabular/explainer.h"
#include "train/kinds/tabular/settings.h"
#include "train/kinds/tabular/statistics.h"
#include "train/kinds/tabular/warm_start.h"
#include "train/options/choices.h"
#include "train/prepare/table_preparer.h"

namespace bivy::train {
namespace {

void take_crossed_columns(features::Preprocessing& into, const features::Preprocessing& from, int64_t columns) {
  const features::Layout layout = from.layout();
  for (const int32_t slot : tabular::choose_crosses(from, columns, 1).large) {
    const std::string& column = layout.ids[slot].column;
    const auto own = std::ranges::find(into.features, column, &features::Feature::column);
    if (own == into.features.end()) continue;
    features::Feature fuller = *std::ranges::find(from.features, column, &features::Feature::column);
    fuller.how = std::make_shared<features::CategoryFeature>(
        with_rare_values_concealed(*fuller.as<features::CategoryFeature>(), *own->as<features::CategoryFeature>()));
    *own = std::move(fuller);
  }
}

/// The members have counted different folds. The mean of their statistics has every row, and serves them all.
Tensor mean_of(const std::vector<TensorSource>& counted) {
  Tensor mean(DType::Float32, counted.at(0).shape);
  const auto count = static_cast<float>(counted.size());
  for (const TensorSource& source : counted) {
    const Tensor own = source.copy();
    std::ranges::transform(mean.values<float>(), own.values<float>(), mean.values<float>().begin(),
                           [&](float sum, float one) { return sum + (one / count); });
  }
  return mean;
}

class TabularDesign final : public Design {
 public:
  using Design::Design;

 private:
  void build(models::Model& model, Job& job, const Survey& survey, const Observer& observer) override {
    features::FitOptions options =
        tabular_kind().fit_options(job, survey.profile.rows(), std::ssize(survey.table.columns()));
    features::Fitted fitted = features::fit(survey.profile, survey.settings, options, survey.associations);
    if (fitted.preprocessing.label.classes.size() > 2) job.fill("model.crosses", int64_t{0});
    settle_crosses(job, fitted.preprocessing.layout(), survey.profile.rows());
    if (job.integer("model.crosses") > 0) {
      if (!can_count_crosses(job)) {
        throw InputError("model.crosses needs files and the plain all-reduce, with no --servers. Leave it out.");
      }
      // A value's one row is worth counting, though it is too few for an embedding.
      options.min_count = 1;
      const features::Fitted fuller = features::fit(survey.profile, survey.settings, options, survey.associations);
      take_crossed_columns(fitted.preprocessing, fuller.preprocessing, *job.integer("model.crosses"));
    }
    std::ranges::for_each(fitted.notes, observer.note);
    model.preprocessing = std::move(fitted.preprocessing);
    complete_objectives(model.preprocessing, job);
    settle_tabular(job, model.preprocessing, survey.profile.rows());
    tabular_architecture(job, model.preprocessing, survey.profile).build(model);
  }

  bool grow(models::StoredModel& trained, Job& job, const features::Profile& profile,
            const Observer& observer) override {
    return continue_tabular(trained, job, profile, observer);
  }

  // The graph holds the classes' shares.
  void follow_label(models::Model& model, const Job& job,
                    const features::SplitCensus::Choice& training) const override {
    features::Label& label = model.preprocessing.label;
    tabular::Architecture architecture = *tabular::Architecture::of(model);
    architecture.crosses.rows = training.rows;
    const double mean = label.mean + (training.mean * label.scale);
    const bool needs_positive_mean = std::ranges::count(architecture.logged_labels, label.column) > 0;
    if (label.classes.empty() && label.objective.loss == features::Loss::Squared &&
        (mean > 0 || !needs_positive_mean)) {
      label.mean = mean;
      // Rounding leaves a little deviation where the rows have none.
      if (training.deviation > 1e-6) label.scale *= training.deviation;
    }
    complete_objectives(model.preprocessing, job);
    architecture.build(model);
  }
};

class Tabular final : public ModelKind {
 public:
  std::string_view name() const override { return "tabular"; }

  std::vector<Option> options() const override {
    using enum OptionType;
    return {
        {"loss",
         Text,
         "",
         "What a predicted amount is to be good at. Without it, the mean is predicted, and judged by mse.",
         {.choices = "mse mae huber poisson gamma tweedie quantile listwise"}},
        {"group", Text, "",
         "Learn to rank the rows that share a value of this column, such as a query. The loss is then listwise."},
        {"exposure", Text, "",
         "The column that the expected amount is in proportion to, such as years insured. The loss is then poisson, "
         "unless it is given."},
        {"class_weights", Texts, "",
         "What each class's rows count for in the loss, as in `yes:5,no:1`, or `balanced`."},
        {"model.hidden", Integers, kAuto, "The widths of the hidden layers.", {.range = {1, 65536}}},
        {"model.dim", Integer, kAuto, "The width of each column's embedding.", {.range = {1, 4096}}},
        {"model.activation", Text, kAuto, "The hidden units' function.", {.choices = "relu leaky_relu silu selu"}},
        {"model.id_dropout", Number, kAuto, "The share of embeddings dropped in training.", {.range = kBelowOne}},
        {"model.crosses",
         Integer,
         kAuto,
         "For how many of the embedded columns with the most values, alone and in pairs, the label's mean is an input.",
         {.range = {0, 16}}},
        {"model.quantiles", Texts, "", "For the loss quantile, the levels to predict. Without it, 0.1, 0.5 and 0.9."},
        {"model.tweedie_power",
         Number,
         "",
         "For the loss tweedie, where it lies between Poisson's and the gamma. Without it, 1.5.",
         {.range = {.least = 1, .most = 2, .least_open = true, .most_open = true}}},
        {"model.huber_delta",
         Number,
         "",
         "For the loss huber, the error beyond which it grows in a line. Without it, a quarter of the label's "
         "deviation.",
         {.range = {.least_open = true}}},
        {"model.dropout", Number, kAuto, "The share of hidden units dropped in training.", {.range = kBelowOne}},
        {"model.bins", Integer, kAuto, "The most piecewise-linear bins of one number column.", {.range = {1, 1024}}},
        {"model.ensemble",
         Integer,
         kAuto,
         "How many networks are trained side by side and averaged.",
         {.range = {1, 64}}}};
  }

  void check(const Job& job) const override {
    objective_of(job);
    if (job.text("metric")->starts_with("ndcg") && !job.text("group") && !job.text("init_from"))
      throw InputError("--metric {} judges a ranking. Pass --group COLUMN too.", *job.text("metric"));
    if (!job.text("group")) return;
    if (job.text("weight") || !job.texts("extra_labels").empty() ||
        job.integer("batch") > features::kMostGroupsInBatch) {
      throw InputError("--group takes one label, no --weight, and a --batch of at most {}.",
                       with_commas(features::kMostGroupsInBatch));
    }
  }

  bool recognises(const models::Model& model) const override {
    return model.design.empty() && tabular::Architecture::of(model).has_value();
  }

  std::unique_ptr<Preparer> open(const Preparer::Setting& setting) const override {
    return table_preparer(setting, std::make_unique<TabularDesign>(setting.job));
  }

  features::FitOptions fit_options(Job& job, int64_t rows, int64_t columns) const override {
    constexpr int64_t kBinsInAll = 2048;
    constexpr int64_t kMostColumnsToEmbed = 128;
    constexpr int64_t kFewestRowsToEmbed = 10'000;
    const auto by_rows = static_cast<int64_t>(std::sqrt(rows) / 3);
    job.fill("model.bins", std::clamp<int64_t>(std::min(by_rows, kBinsInAll / std::max<int64_t>(columns, 1)), 2, 48));
    features::FitOptions options{.max_bins = *job.integer("model.bins")};
    if (columns > kMostColumnsToEmbed || rows < kFewestRowsToEmbed) options.max_frequent_values = 0;
    return options;
  }

  std::vector<Dimension> search_space(const Job& job, const models::Model& model) const override {
    const int64_t batch = *job.integer("batch");
    std::vector<Dimension> space = {
        {"lr", multiples_of(*job.number("lr"), {0.25, 0.5, 1, 1.7, 3})},
        {"optimizer.weight_decay", {0.01, 0.05, 0.15, 0.3, 0.6, 1.2}},
        {"batch", {std::max<int64_t>(batch / 2, 1), batch, 2 * batch}},
        {"model.hidden",
         {Integers{64, 64}, Integers{128, 128}, Integers{128, 128, 128}, Integers{256, 128}, Integers{256, 256, 128}}},
        {"model.activation",
         {std::string("silu"), std::string("relu"), std::string("leaky_relu"), std::string("selu")}},
        {"model.dropout", {0.0, 0.05, 0.1, 0.2, 0.35}},
        {"model.id_dropout", {0.0, 0.05, 0.25}},
        {"model.dim", {int64_t{4}, int64_t{8}, int64_t{16}}}};
    if (!tabular::choose_crosses(model.preprocessing, kUsualCrosses, 1).pairs.empty()) {
      space.push_back({"model.crosses", {int64_t{0}, kUsualCrosses}});
    }
    return space;
  }

  models::Model trial_model(models::Model model, const Job& job, int64_t rows) const override {
    tabular::Architecture architecture = *tabular::Architecture::of(model);
    architecture.parts = {tabular_part(job)};
    // The buckets follow the job's own rows, and so are the same in every trial.
    architecture.crosses =
        tabular::choose_crosses(model.preprocessing, *job.integer("model.crosses"), architecture.crosses.rows);
    architecture.crosses.rows = rows;
    architecture.build(model);
    return model;
  }

  bool can_blend() const override { return true; }

  models::StoredModel blend(const std::vector<Member>& members) const override {
    models::StoredModel blended{members.at(0).trained.model};
    tabular::Architecture architecture = *tabular::Architecture::of(blended.model);
    architecture.parts.clear();
    for (const auto& [trained, share] : members) {
      const tabular::Architecture own = *tabular::Architecture::of(trained.model);
      architecture.parts.push_back(own.parts.at(0));
      architecture.parts.back().share = share;
      if (!own.crosses.pairs.empty()) architecture.crosses = own.crosses;
    }
    std::map<std::string, std::vector<TensorSource>> statistics;
    for (size_t part = 0; part < members.size(); ++part) {
      for (const auto& [name, source] : members[part].trained.weights) {
        if (std::ranges::count(tabular::kStatistics, name) > 0) {
          statistics[name].push_back(source);
        } else {
          blended.weights.emplace(architecture.prefix_of(part) + name, source);
        }
      }
    }
    for (const auto& [name, counted] : statistics) blended.weights.emplace(name, mean_of(counted));
    architecture.build(blended.model);
    return blended;
  }

  bool can_explain() const override { return true; }

  models::TrainedModel explainer(const models::TrainedModel& trained, size_t label) const override {
    return tabular::explainer(trained, label);
  }
};

}  // namespace

const ModelKind& tabular_kind() {
  static const Tabular kKind;
  return kKind;
}

}  // namespace bivy::train
