#include "models/score.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "models/comparison.h"
#include "models/network.h"
#include "models/packed_bytes.h"

namespace bivy::models {
namespace {

/// How many distinct probabilities are told apart, among all rows and within a group.
constexpr size_t kMostLevels = size_t{1} << 20U;
constexpr size_t kMostLevelsOfGroup = size_t{1} << 16U;

// The outputs that are added to a network's graph, for what its loss compares.
constexpr const char* kScoredPrediction = "scored_prediction";
constexpr const char* kScoredLabel = "scored_label";
constexpr const char* kScoredCounted = "scored_counted";

/// Whether computing it draws no random number and changes no variable, so that it is the same in training and in use.
bool is_repeatable(const Value& loss) {
  const Graph& graph = loss.graph();
  return std::ranges::none_of(graph.ancestors({&loss, 1}), [&](int id) {
    return graph.node(id).op == Op::Random || graph.node(id).op == Op::Assign;
  });
}

double hot_class(const Tensor& code) {
  int64_t hottest = 0;
  for (int64_t i = 1; i < code.size(); ++i) hottest = code.at(i) > code.at(hottest) ? i : hottest;
  return static_cast<double>(hottest);
}

}  // namespace

Score::Score(const Model& model) : weighted_(model.preprocessing.weight.has_value()) {
  const Graph& graph = model.graph;
  const std::vector<GraphInput> inputs = inputs_of(graph);
  const auto label = std::ranges::find(inputs, kLabel, &GraphInput::name);
  const bool has_label = label != inputs.end();
  const bool classifier = graph.outputs().contains(kProbabilities);
  const bool has_loss = graph.outputs().contains(kLoss);
  // A built-in model's labels have been fitted, and a network's is as it comes.
  const bool takes_fitted_labels = model.preprocessing.raw.empty() || !model.preprocessing.tokenizer.empty();
  const bool is_built_in = has_label && takes_fitted_labels && !graph.outputs().contains(kValidationLoss);
  if (graph.outputs().contains(kValidationLoss)) {
    own_loss_ = kValidationLoss;
  } else if (!classifier && !is_built_in && has_loss && is_repeatable(graph.output(kLoss))) {
    own_loss_ = kLoss;
  }

  if (is_built_in && (!classifier || !model.preprocessing.extra_labels.empty())) {
    follow_built_in(model);
  } else if (has_label && classifier) {
    follow_classifier(model, label->type.shape);
  } else if (has_label && !own_loss_.empty()) {
    follow_loss(model);
  } else if (has_label && has_loss && subtracts_label(graph.output(kLoss))) {
    const Value output = graph.output(kOutput);
    if (output.dtype() == DType::Float32 && product(output.shape()) == product(label->type.shape)) {
      compare_amounts({.predicted = kOutput, .truth = kLabel}, model.preprocessing.label, /*is_fitted=*/false);
    }
  }
  if (!own_loss_.empty()) {
    outputs_.push_back(own_loss_);
  } else if (comparisons_.empty()) {
    throw InputError(
        "the model has no loss to be scored by. Train it first, import it with its loss, or give its graph the output "
        "validation_loss.");
  }
}

void Score::compare_classes(Comparison comparison, const features::Label& label, bool are_probabilities) {
  all_.tallies.emplace_back(ClassTally(comparison.width, label, are_probabilities ? kMostLevels : 0));
  empty_group_.tallies.emplace_back(ClassTally(comparison.width, label, are_probabilities ? kMostLevelsOfGroup : 0));
  outputs_.push_back(comparison.predicted);
  comparisons_.push_back(std::move(comparison));
}

void Score::compare_amounts(Comparison comparison, const features::Label& label, bool is_fitted) {
  for (Sums* sums : {&all_, &empty_group_}) sums->tallies.emplace_back(AmountTally(label, is_fitted));
  comparison.task = Comparison::Task::Amounts;
  outputs_.push_back(comparison.predicted);
  comparisons_.push_back(std::move(comparison));
}

void Score::compare_lists(Comparison comparison) {
  for (Sums* sums : {&all_, &empty_group_}) sums->tallies.emplace_back(ListTally());
  outputs_.push_back(comparison.predicted);
  comparisons_.push_back(std::move(comparison));
}

void Score::follow_built_in(const Model& model) {
  const features::Preprocessing& preprocessing = model.preprocessing;
  for (size_t index = 0; const features::Label* label : preprocessing.labels()) {
    const features::Objective& objective = label->objective;
    const char* const predicted = !label->classes.empty()       ? kProbabilities
                                  : objective.quantiles.empty() ? kOutput
                                                                : kQuantiles;
    Comparison comparison{Comparison::Task::Classes, label->column, features::of_label(index, predicted),
                          features::of_label(index, kLabel),
                          std::max({label->classes.size(), objective.quantiles.size(), size_t{1}})};
    ++index;
    if (product(model.graph.output(comparison.predicted).shape(), 1) != comparison.width) {
      throw InputError("the model is damaged: its graph does not fit its label. Copy the whole model again.");
    }
    if (!objective.exposure.empty()) {
      comparison.exposure = {preprocessing.layout().value_of(objective.exposure), objective.usual_exposure};
    }
    if (!objective.group.empty()) {
      compare_lists(comparison);
    } else if (label->classes.empty()) {
      compare_amounts(comparison, *label, /*is_fitted=*/true);
    } else {
      compare_classes(comparison, *label, /*are_probabilities=*/true);
    }
  }
}

void Score::follow_classifier(const Model& model, const Shape& labels) {
  const Graph& graph = model.graph;
  const Shape shape = graph.output(kProbabilities).shape();
  const bool has_classes = product(labels) == shape[0];
  if (shape[0] != labels[0] || (!has_classes && product(labels) != product(shape))) return;
  compare_classes({has_classes ? Comparison::Task::Classes : Comparison::Task::OneHot, "", kProbabilities, kLabel,
                   static_cast<size_t>(shape.back().fixed().value_or(0))},
                  model.preprocessing.label, /*are_probabilities=*/true);

  if (!has_classes || own_loss_.empty()) return;
  if (!graph.outputs().contains(kScoredCounted)) {
    const std::optional<ClassComparison> compared = classes_compared(graph.output(own_loss_));
    if (!compared || product(compared->picked.shape()) != shape[0]) return;
    graph.set_output(kScoredCounted, compared->counted());
  }
  outputs_.emplace_back(kScoredCounted);
}

void Score::follow_loss(const Model& model) {
  const Graph& graph = model.graph;
  if (!graph.outputs().contains(kScoredPrediction)) {
    const Value loss = graph.output(own_loss_);
    if (const std::optional<ClassComparison> classes = classes_compared(loss)) {
      graph.set_output(kScoredPrediction, classes->scores());
      graph.set_output(kScoredLabel, classes->classes());
      graph.set_output(kScoredCounted, classes->counted());
    } else if (const std::optional<AmountComparison> amounts = amounts_compared(loss)) {
      graph.set_output(kScoredPrediction, amounts->predicted);
      graph.set_output(kScoredLabel, amounts->truth);
    } else {
      return;
    }
  }
  outputs_ = {kScoredLabel};
  Comparison comparison{Comparison::Task::Classes, "", kScoredPrediction, kScoredLabel};
  if (!graph.outputs().contains(kScoredCounted)) {
    compare_amounts(comparison, model.preprocessing.label, /*is_fitted=*/false);
    return;
  }
  outputs_.emplace_back(kScoredCounted);
  comparison.width = *graph.output(kScoredPrediction).shape().back().fixed();
  compare_classes(comparison, {}, /*are_probabilities=*/false);
}

Score::Sums& Score::group(const std::string& name) {
  Sums& sums = groups_.try_emplace(name, empty_group_).first->second;
  if (groups_.size() > kMostGroups) {
    throw InputError("--by: the column has more than {} values. Name one that has fewer.", with_commas(kMostGroups));
  }
  return sums;
}

void Score::add_to_group(const std::string& name, const TensorMap& results, const TensorMap& rows) {
  add_to(group(name), results, rows);
}

void Score::add_to(Sums& sums, const TensorMap& results, const TensorMap& rows) const {
  const int64_t count = rows.begin()->second.rows();
  sums.totals.rows += count;
  double weight = 0;
  for (int64_t row = 0; row < count; ++row) weight += weighted_ ? rows.at("weight").at(row) : 1;
  sums.totals.weight += weight;
  if (!own_loss_.empty() && weight > 0) sums.totals.own_loss += results.at(own_loss_).at(0) * weight;
  for (size_t i = 0; i < comparisons_.size(); ++i) compare(i, sums, results, rows);
}

void Score::compare(size_t index, Sums& sums, const TensorMap& results, const TensorMap& rows) const {
  const auto& [task, column, predicted, truth_name, width, exposure] = comparisons_[index];
  const std::span<const float> values = results.at(predicted).values<float>();
  const Tensor& labels = (results.contains(truth_name) ? results : rows).at(truth_name);
  if (auto* const lists = std::get_if<ListTally>(&sums.tallies[index])) {
    lists->add(rows.at(features::kGroup).values<int64_t>(), values, labels.values<float>());
    return;
  }
  const Tensor* const counted = results.contains(kScoredCounted) ? &results.at(kScoredCounted) : nullptr;
  const Tensor* const weights = weighted_ ? &rows.at("weight") : nullptr;
  const int64_t answers = task == Comparison::Task::OneHot ? labels.rows() : labels.size();
  for (int64_t i = 0; i < answers; ++i) {
    if (counted != nullptr && counted->at(i) == 0) continue;
    const std::span<const float> answer = values.subspan(i * width, width);
    const double weight = weights != nullptr ? weights->at(i * weights->size() / answers) : 1;
    const double truth = task == Comparison::Task::OneHot ? hot_class(labels.slice_rows(i, 1)) : labels.at(i);
    if (auto* const amounts = std::get_if<AmountTally>(&sums.tallies[index])) {
      const auto relative = [&](const Tensor& all) {
        return all.at((i * all.shape()[1]) + exposure->first) / exposure->second;
      };
      amounts->add(answer, truth, weight, exposure ? relative(rows.at("values")) : 1);
    } else if (truth != std::floor(truth)) {
      sums.totals.soft_labels += own_loss_.empty() ? 0 : 1;
    } else if (truth >= 0 && truth < static_cast<double>(width)) {  // a network's loss may let a label stand for none
      std::get<ClassTally>(sums.tallies[index]).add(answer, static_cast<size_t>(truth), weight);
    }
  }
}

void Score::Sums::write(std::string& bytes) const {
  put_array<Totals>(bytes, {&totals, 1});
  for (const auto& tally : tallies) std::visit([&](const auto& one) { one.write(bytes); }, tally);
}

void Score::Sums::merge(std::string_view& bytes) {
  const Totals other = take_array<Totals>(bytes).at(0);
  totals = {totals.rows + other.rows, totals.weight + other.weight, totals.own_loss + other.own_loss,
            totals.soft_labels + other.soft_labels};
  for (auto& tally : tallies) std::visit([&](auto& one) { one.merge(bytes); }, tally);
}

std::string Score::to_bytes() const {
  std::string bytes;
  all_.write(bytes);
  for (const auto& [name, sums] : groups_) {
    put_array<char>(bytes, name);
    sums.write(bytes);
  }
  return bytes;
}

void Score::merge(std::string_view bytes) {
  all_.merge(bytes);
  while (!bytes.empty()) {
    const std::vector<char> name = take_array<char>(bytes);
    group({name.begin(), name.end()}).merge(bytes);
  }
}

Metrics Score::metrics_of(Sums& sums) const {
  std::vector<Metrics::Named> labels;
  for (size_t i = 0; i < comparisons_.size() && sums.totals.soft_labels == 0; ++i) {
    const auto add = [&](auto& tally) {
      if (tally.is_empty()) return;
      labels.push_back({comparisons_[i].column, tally.metrics()});
      labels.back().metrics.rows = sums.totals.rows;
    };
    std::visit(add, sums.tallies[i]);
  }
  Metrics metrics{.rows = sums.totals.rows};
  if (labels.size() == 1) {
    metrics = std::move(labels[0].metrics);
  } else {
    for (const auto& [name, one] : labels) metrics.loss += one.loss / static_cast<double>(labels.size());
    metrics.labels = std::move(labels);
  }
  if (!own_loss_.empty()) {
    metrics.loss = sums.totals.own_loss / sums.totals.weight;
    metrics.constant.erase("loss");
  }
  return metrics;
}

Metrics Score::metrics() {
  if (rows() == 0) throw InputError("there are no rows to score. Check that the files hold more than a header.");
  if (all_.totals.weight == 0) {
    throw InputError("every row to score has a weight of 0. Give other rows, or other weights.");
  }
  Metrics metrics = metrics_of(all_);
  for (auto& [name, sums] : groups_) {
    if (sums.totals.weight > 0) metrics.groups.push_back({name, metrics_of(sums)});
  }
  return metrics;
}

}  // namespace bivy::models
