#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace bivy::models {

/// A way to measure predictions.
struct Metric {
  std::string_view name;
  /// For a heading.
  std::string_view title;
  /// Which way is better: 1 for higher, -1 for lower, and 0 if neither is.
  int direction;
};

/// In the order in which they are shown.
std::span<const Metric> known_metrics();
/// There must be one of that name.
const Metric& metric_named(std::string_view name);

/// A model that saves less of a constant's loss than this may well have done so by chance.
inline constexpr double kLeastGainOverConstant = 0.005;

/// By the metric's name.
using MetricValues = std::map<std::string, double, std::less<>>;

/// How well a model predicts some rows. All but `rows` are weighted, if the rows have weights.
struct Metrics {
  struct Named;

  /// Any metric, `loss` included. With several labels, it is the mean over those that have it.
  std::optional<double> value(std::string_view name) const;
  std::optional<double> of_constant(std::string_view name) const;
  /// Popularity's, or else a constant's.
  std::optional<double> of_baseline(std::string_view name) const;
  /// The model's, with the sign that makes lower better. One that the rows do not give is an InputError.
  double cost(std::string_view name) const;
  /// The share of a constant's loss that the model saves, if it can be told.
  std::optional<double> gain_over_constant() const;

  /// Without the charts.
  Json to_json() const;
  static Metrics from_json(const Json& json);
  /// With the table of thresholds and the calibration.
  Json in_full() const;
  /// Just one, such as "auc 0.9274". For the loss, it is one that says more, if there is any.
  std::string brief(std::string_view name) const;
  /// The main ones, such as "loss 0.2791, auc 0.9274, accuracy 0.8731", and `also` if it is not among them.
  std::string text(std::string_view also = "loss") const;

  int64_t rows = 0;
  /// As in training: a network's own loss, cross-entropy, or the objective's loss of the encoded label.
  double loss = 0;
  MetricValues values;
  /// The same and `loss`, of a prediction that knows only the training rows' labels. Empty if those are not known.
  MetricValues constant;
  /// Of a model that ranks items: the same, of ranking them by how many users have had each.
  MetricValues popularity;
  /// Of each label, if there are several.
  std::vector<Named> labels;
  /// Of the rows that have each value of some column, if that was asked for.
  std::vector<Named> groups;
  /// In CBOR: Diagnosis's, and for two classes `roc`, `precision_recall` and `thresholds`.
  std::vector<uint8_t> charts;
};

struct Metrics::Named {
  std::string name;
  Metrics metrics;
};

}  // namespace bivy::models
