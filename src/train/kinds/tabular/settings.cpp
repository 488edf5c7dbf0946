#include "train/kinds/tabular/settings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "features/column_profile.h"
#include "features/kinds/number.h"
#include "features/spelling.h"
#include "train/kinds/tabular/statistics.h"
#include "train/options/choices.h"

namespace bivy::train {
namespace {

/// From this many rows on, a model needs less guarding against having too few.
constexpr int64_t kManyRows = 200'000;

/// On a small table, Adam does better with longer steps, a shorter memory, and much weight decay.
void settle_adam(Job& job, int64_t rows) {
  if (rows >= kManyRows || job.streams() || job.text("init_from") || !job.text("optimizer")->starts_with("adam"))
    return;
  // The statistics leave the networks little to learn.
  job.fill("lr", job.integer("model.crosses") > 0 ? 0.001 : 0.004);
  job.fill("optimizer.beta2", 0.95);
  const double decay = 0.3 * std::min(1.0, std::sqrt(12'000 / static_cast<double>(rows)));
  if (job.text("optimizer") == "adamw") job.fill("optimizer.weight_decay", std::round(100 * decay) / 100);
}

/// Such as prices, which causes multiply.
bool is_skewed_amount(const features::Label& label, const features::Profile& profile) {
  const features::ColumnProfile& column = *profile.column(label.column);
  if (!label.classes.empty() || !label.is_never_negative || label.mean <= 0 || column.numbers.ambiguous) return false;
  const std::vector<double> twentieths =
      column.numbers.agreed.moments().count > 0 ? column.numbers.agreed.quantiles(20) : std::vector<double>(21);
  return twentieths[19] - twentieths[10] > 1.5 * (twentieths[10] - twentieths[1]);
}

/// Makes a label of yes and no into gains of 1 and 0.
void rank_truths(features::Label& label, const features::Objective& objective) {
  if (!std::ranges::all_of(label.classes,
                           [](const std::string& name) { return features::parse_boolean(name).has_value(); })) {
    throw InputError("--group needs a label of numbers, or of yes and no, and {} holds {}. Number them by relevance.",
                     quote(label.column), quote_list(label.classes));
  }
  label = {.column = label.column, .format = {.booleans = true}, .objective = objective};
}

std::vector<double> class_weights_of(const features::Label& label, const Texts& given) {
  std::vector<double> weights(label.classes.size(), 1);
  if (given == Texts{"balanced"}) {
    const double share =
        std::accumulate(label.counts.begin(), label.counts.end(), 0.0) / static_cast<double>(weights.size());
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] = share / std::max(static_cast<double>(label.counts[i]), 1.0);
    return weights;
  }
  for (const std::string& item : given) {
    const size_t colon = item.rfind(':');
    const std::optional<double> weight = colon == std::string::npos ? std::nullopt : number_in(item.substr(colon + 1));
    if (!weight || *weight < 1e-9 || *weight > 1e9) {
      throw InputError("--class-weights: {} is no class with a weight above 0. Write balanced, or as in yes:5,no:1.",
                       quote(item));
    }
    const std::string name = item.substr(0, colon);
    const auto found = std::ranges::find(label.classes, name);
    if (found == label.classes.end()) {
      throw InputError("--class-weights: the label {} has no class {}.{} Its classes are {}.", quote(label.column),
                       quote(name), did_you_mean(name, label.classes), quote_list(label.classes));
    }
    weights[found - label.classes.begin()] = *weight;
  }
  return weights;
}

}  // namespace

// They are buffers, which only the plain all-reduce keeps exact.
bool can_count_crosses(const Job& job) {
  return job.text("strategy") == "allreduce" && job.servers() == 0 && !job.streams();
}

// They pay where several categories have many values with few rows each.
void settle_crosses(Job& job, const features::Layout& layout, int64_t rows) {
  const bool is_possible = rows < kManyRows && can_count_crosses(job);
  const bool pays = std::ranges::count_if(layout.ids, tabular::is_large_category) >= 3;
  job.fill("model.crosses", is_possible && pays ? kUsualCrosses : 0);
}

void settle_tabular(Job& job, const features::Preprocessing& preprocessing, int64_t rows) {
  const bool is_huge = rows >= 1'000'000;
  const features::Layout layout = preprocessing.layout();
  job.fill("model.hidden", Integers{128, 128});
  job.fill("model.activation", std::string(rows < kManyRows ? "leaky_relu" : "relu"));
  job.fill("model.dim", int64_t{layout.ids.size() > 64 ? 4 : 8});
  // A label of two classes says little about each row, and is soon learnt by rote. Dropout blurs an amount.
  const size_t classes = preprocessing.label.classes.size();
  const bool is_little_evidence = classes == 2 && rows < kManyRows;
  job.fill("model.dropout", is_huge || classes == 0 ? 0.02 : is_little_evidence ? 0.15 : 0.05);
  job.fill("model.id_dropout", 0.0);
  // A tuning's folds make an ensemble by themselves.
  job.fill("model.ensemble", int64_t{is_huge || job.integer("folds") > 1 ? 1 : rows < kManyRows ? 3 : 2});
  job.fill("model.average", 0.995);
  settle_crosses(job, layout, rows);
  settle_adam(job, rows);
}

tabular::Part tabular_part(const Job& job) {
  return {.hidden = *job.integers("model.hidden"),
          .dim = *job.integer("model.dim"),
          .ensemble = *job.integer("model.ensemble"),
          .activation = *job.text("model.activation"),
          .dropout = *job.number("model.dropout"),
          .id_dropout = *job.number("model.id_dropout"),
          .has_crosses = job.integer("model.crosses") > 0};
}

tabular::Architecture tabular_architecture(const Job& job, const features::Preprocessing& preprocessing,
                                           const features::Profile& profile) {
  // Evening keeps a small table's bins from fitting noise. On a large one it only slows their learning.
  tabular::Architecture architecture{
      .parts = {tabular_part(job)},
      .scaling = {.clip = 3, .evens_bins = profile.rows() < kManyRows, .frequent_values = 0.05},
      .crosses = tabular::choose_crosses(preprocessing, *job.integer("model.crosses"), profile.rows())};
  const bool has_loss = objective_of(job).has_value();
  for (const features::Label* label : preprocessing.labels()) {
    if (!has_loss && is_skewed_amount(*label, profile)) architecture.logged_labels.push_back(label->column);
  }
  return architecture;
}

void complete_objectives(features::Preprocessing& preprocessing, const Job& job) {
  if (job.text("group") && !preprocessing.label.classes.empty()) rank_truths(preprocessing.label, *objective_of(job));
  const Texts class_weights = job.texts("class_weights");
  bool has_classes = false;
  bool has_amounts = false;
  for (features::Label* label : preprocessing.labels()) {
    (label->classes.empty() ? has_amounts : has_classes) = true;
    features::Objective& objective = label->objective;
    if (!label->classes.empty() && !class_weights.empty())
      objective.class_weights = class_weights_of(*label, class_weights);
    // A stream's first rows say little of the rest.
    if (job.streams() && !objective.deviance_power()) label->is_never_negative = false;
    if (objective.exposure.empty()) continue;
    const auto exposure = std::ranges::find(preprocessing.features, objective.exposure, &features::Feature::column);
    objective.usual_exposure = exposure->as<features::NumberFeature>()->continuous.fill;
    if (objective.usual_exposure <= 0) {
      throw InputError("--exposure: column {} has negative numbers. Fix them.", quote(objective.exposure));
    }
  }
  if (!has_classes && !class_weights.empty()) {
    throw InputError("--class-weights is for a label of classes, and {} holds amounts. Leave it out, or pass {}.",
                     quote(preprocessing.label.column),
                     features::set_option(preprocessing.label.column, "kind", "category"));
  }
  if (!has_amounts && (job.text("loss") || job.text("exposure"))) {
    throw InputError("--loss and --exposure are for a label of amounts, and {} holds classes. Leave them out.",
                     quote(preprocessing.label.column));
  }
}

}  // namespace bivy::train
