#include "train/kinds/tabular/head.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "graph/model_names.h"
#include "nn/activations.h"
#include "nn/losses.h"
#include "train/kinds/tabular/inputs.h"

namespace bivy::tabular {
namespace {

using features::Loss;

/// Below every exposure and amount that is not 0.
constexpr double kTiny = 1e-20;

Value vector_of(const Graph& graph, const std::vector<double>& numbers) {
  return graph.constant(Tensor::of({std::ssize(numbers)}, std::vector<float>(numbers.begin(), numbers.end())));
}

// Added to the outputs, so that an untrained model already predicts each class's share of the rows.
std::vector<double> log_priors(const features::Label& label) {
  const std::vector<double>& weights = label.objective.class_weights;
  const double rows = std::accumulate(label.counts.begin(), label.counts.end(), 0.0);
  std::vector<double> logs(label.counts.size());
  for (size_t i = 0; i < logs.size(); ++i) {
    logs[i] = std::log(static_cast<double>(label.counts[i] + 1) * (weights.empty() ? 1 : weights[i]) / rows);
  }
  return logs;
}

/// It is x within a wide range, and grows only slowly beyond, so that its exponential stays finite.
Value held_in(const Value& x) {
  constexpr double kRange = 12;
  const Value linear = ops::clamp(x, -kRange, kRange);
  return linear + ops::tanh(x - linear);
}

/// From the logarithm of the mean. It matches features::deviance.
Value deviance(const Value& log_mean, const Value& truth, double power) {
  const Value log_truth = ops::log(ops::maximum(truth, kTiny));
  if (power == 1) return ((truth * (log_truth - log_mean - 1)) + ops::exp(log_mean)) * 2;
  if (power == 2) return (log_mean - log_truth + (truth * ops::exp(-log_mean)) - 1) * 2;
  const Value of_truth = ops::where(truth > 0, ops::exp(log_truth * (2 - power)), 0) / ((1 - power) * (2 - power));
  const Value of_both = truth * ops::exp(log_mean * (1 - power)) / (1 - power);
  return (of_truth - of_both + (ops::exp(log_mean * (2 - power)) / (2 - power))) * 2;
}

/// The cross entropy of a softmax over the rows of each group, with each row counted as often as its label says.
Value listwise(const Value& scores, const Value& gains) {
  const Graph& graph = scores.graph();
  const Value groups = graph.input(features::kGroup, {kBatch}, DType::Int64);
  const Value none = ops::zeros(graph, {DType::Float32, {features::kMostGroupsInBatch}});
  return gains * (ops::log(ops::take(ops::scatter_add(none, groups, ops::exp(scores)), groups)) - scores);
}

}  // namespace

std::vector<Head> Head::all(const Graph& graph, const features::Preprocessing& preprocessing,
                            const Architecture& architecture) {
  std::vector<Head> heads;
  for (const features::Label* label : preprocessing.labels()) {
    Head head;
    head.label_ = label;
    head.index_ = heads.size();
    head.first_ = heads.empty() ? 0 : width_of(heads);
    head.is_logged_ = std::ranges::count(architecture.logged_labels, label->column) > 0;
    if (const std::optional<Value> exposure = exposure_of(graph, preprocessing, *label)) {
      head.log_exposure_ = ops::log(ops::maximum(*exposure / label->objective.usual_exposure, kTiny));
    }
    head.truth_ = graph.input(features::of_label(head.index_, kLabel), {kBatch},
                              label->classes.empty() ? DType::Float32 : DType::Int32);
    heads.push_back(head);
  }
  return heads;
}

int64_t Head::width() const {
  return std::max({std::ssize(label_->classes), std::ssize(label_->objective.quantiles), int64_t{1}});
}

Value Head::own_part(const Value& outputs) const {
  const Value own = outputs.shape().back() == width() ? outputs : ops::slice(outputs, -1, first_, width());
  return label_->classes.empty() ? own : own + vector_of(outputs.graph(), log_priors(*label_));
}

// Each lies a positive distance beyond its neighbour, counting out from the middle one, so they cannot cross.
Value Head::quantiles(const Value& own) const {
  constexpr double kLeastGap = 0.05;
  const std::vector<double>& overall = label_->objective.overall_quantiles;
  const auto middle = static_cast<int64_t>(label_->objective.middle_quantile());
  std::vector<Value> levels(overall.size(), ops::slice(own, -1, middle, 1) + overall[middle]);
  for (const int64_t way : {-1, 1}) {
    for (int64_t i = middle + way; i >= 0 && i < std::ssize(overall); i += way) {
      const double gap = std::max(std::abs(overall[i] - overall[i - way]), kLeastGap);
      const Value distance = nn::softplus(ops::slice(own, -1, i, 1)) * (gap / std::numbers::ln2);
      levels[i] = levels[i - way] + (distance * static_cast<double>(way));
    }
  }
  return ops::concat(levels, -1);
}

Value Head::loss(const Value& outputs) const {
  const features::Objective& objective = label_->objective;
  const Value own = own_part(outputs);
  if (!label_->classes.empty()) return nn::cross_entropy(own, *truth_);
  if (objective.loss == Loss::Quantile) {
    const Value above = ops::expand_dims(*truth_, 1) - quantiles(own);
    return ops::mean((above * vector_of(own.graph(), objective.quantiles)) + ops::relu(-above), {1});
  }
  const Value amount = ops::reshape(own, {kBatch});
  if (objective.loss == Loss::Listwise) return listwise(held_in(amount), *truth_);
  if (const std::optional<double> power = objective.deviance_power()) {
    return deviance(log_exposure_ ? held_in(amount) + *log_exposure_ : held_in(amount), *truth_, *power);
  }
  if (is_logged_) {
    // Poisson's deviance is least at the mean, as the squared error is, and is the steadier to descend.
    const double spread = label_->scale / label_->mean;
    return deviance(held_in(amount), ops::relu((*truth_ * spread) + 1), 1) / (spread * spread);
  }
  if (objective.loss == Loss::Absolute) return nn::absolute_error(amount, *truth_);
  return objective.loss == Loss::Huber ? nn::huber(amount, *truth_, objective.delta)
                                       : nn::squared_error(amount, *truth_);
}

std::optional<Value> Head::class_weight() const {
  const std::vector<double>& weights = label_->objective.class_weights;
  return weights.empty() ? std::nullopt : std::optional(ops::take(vector_of(truth_->graph(), weights), *truth_));
}

Value Head::estimate(const Value& outputs) const {
  const Value own = own_part(outputs);
  if (!label_->classes.empty()) return nn::softmax(own);
  if (label_->objective.loss == Loss::Quantile) return quantiles(own);
  if (label_->objective.deviance_power()) return ops::exp(held_in(own));
  return is_logged_ ? (ops::exp(held_in(own)) - 1) * (label_->mean / label_->scale) : own;
}

Value Head::bounded(const Value& estimate) const {
  if (!label_->is_never_negative || label_->objective.deviance_power()) return estimate;
  // Rounded up, so that it is not below 0 once it is in the label's units.
  auto zero = static_cast<float>(-label_->mean / label_->scale);
  if ((zero * label_->scale) + label_->mean < 0) zero = std::nextafter(zero, std::numeric_limits<float>::max());
  return ops::maximum(estimate, zero);
}

void Head::publish(const Value& estimate) const {
  const auto set = [&](const char* name, const Value& value) {
    estimate.graph().set_output(features::of_label(index_, name), value);
  };
  if (!label_->classes.empty()) {
    set(kProbabilities, estimate);
    return;
  }
  const Value amounts = bounded(estimate);
  if (label_->objective.loss == Loss::Quantile) set(kQuantiles, amounts);
  const Value amount = ops::reshape(ops::slice(amounts, 1, label_->objective.middle_quantile(), 1), {kBatch});
  set(kOutput, log_exposure_ ? amount * ops::exp(*log_exposure_) : amount);
}

}  // namespace bivy::tabular
