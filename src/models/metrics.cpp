#include "models/metrics.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace bivy::models {
namespace {

constexpr auto kMetrics = std::to_array<Metric>({{"loss", "Loss", -1},
                                                 {"auc", "AUC", 1},
                                                 {"pr_auc", "PR-AUC", 1},
                                                 {"accuracy", "Accuracy", 1},
                                                 {"precision", "Precision", 1},
                                                 {"recall", "Recall", 1},
                                                 {"f1", "F1", 1},
                                                 {"brier", "Brier score", -1},
                                                 {"calibration_error", "Calibration error", -1},
                                                 {"rmse", "RMSE", -1},
                                                 {"mae", "MAE", -1},
                                                 {"r2", "R²", 1},
                                                 {"deviance", "Deviance", -1},
                                                 {"pinball", "Pinball loss", -1},
                                                 {"coverage", "Coverage", 0},
                                                 {"correlation", "Correlation", 0},
                                                 {"ndcg@10", "NDCG@10", 1},
                                                 {"recall@10", "Recall@10", 1},
                                                 {"recall@100", "Recall@100", 1},
                                                 {"repeats", "Share had before", 0},
                                                 {"group_auc", "AUC within groups", 1}});

std::optional<double> found_in(const MetricValues& values, std::string_view name) {
  const auto found = values.find(name);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

template <typename Get>
std::optional<double> mean_over(const std::vector<Metrics::Named>& labels, const Get& get) {
  double sum = 0;
  int count = 0;
  for (const auto& [name, metrics] : labels) {
    if (const std::optional<double> value = get(metrics)) {
      sum += *value;
      ++count;
    }
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

MetricValues numbers_in(const Json& json) {
  MetricValues values;
  for (const Metric& metric : kMetrics) {
    const auto found = json.find(metric.name);
    if (found != json.end() && found->is_number()) values.emplace(metric.name, found->get<double>());
  }
  return values;
}

}  // namespace

std::span<const Metric> known_metrics() { return kMetrics; }

const Metric& metric_named(std::string_view name) {
  const auto* const found = std::ranges::find(kMetrics, name, &Metric::name);
  BIVY_CHECK(found != kMetrics.end());
  return *found;
}

std::optional<double> Metrics::value(std::string_view name) const {
  if (name == "loss") return loss;
  return labels.empty() ? found_in(values, name)
                        : mean_over(labels, [&](const Metrics& one) { return one.value(name); });
}

std::optional<double> Metrics::of_constant(std::string_view name) const {
  if (labels.empty()) return found_in(constant, name);
  return mean_over(labels, [&](const Metrics& one) { return one.of_constant(name); });
}

std::optional<double> Metrics::of_baseline(std::string_view name) const {
  return popularity.empty() ? of_constant(name) : found_in(popularity, name);
}

double Metrics::cost(std::string_view name) const {
  if (const std::optional<double> found = value(name)) return -metric_named(name).direction * *found;
  std::vector<std::string> given;
  for (const Metric& metric : kMetrics) {
    if (metric.direction != 0 && value(metric.name)) given.emplace_back(metric.name);
  }
  throw InputError("--metric: this model has no {} on these rows. Choose among {}.", name, quote_list(given));
}

std::optional<double> Metrics::gain_over_constant() const {
  const std::optional<double> plain = of_constant("loss");
  return plain > 0 ? std::optional(1 - (loss / *plain)) : std::nullopt;
}

Json Metrics::to_json() const {
  Json json = {{"rows", rows}, {"loss", loss}};
  for (const auto& [name, figure] : values) json[name] = figure;
  if (values.contains("accuracy") && !values.contains("auc")) json["auc"] = nullptr;
  for (const auto& [name, figure] : constant) json["constant"][name] = figure;
  for (const auto& [name, figure] : popularity) json["popularity"][name] = figure;
  for (const auto& [name, metrics] : labels) json["labels"][name] = metrics.to_json();
  for (const auto& [name, metrics] : groups) json["by"][name] = metrics.to_json();
  return json;
}

Metrics Metrics::from_json(const Json& json) {
  Metrics metrics{.rows = json.at("rows"), .loss = json.at("loss"), .values = numbers_in(json)};
  metrics.values.erase("loss");
  if (json.contains("constant")) metrics.constant = numbers_in(json["constant"]);
  if (json.contains("popularity")) metrics.popularity = numbers_in(json["popularity"]);
  const Json of_labels = json.value("labels", Json::object());
  for (const auto& [name, one] : of_labels.items()) metrics.labels.push_back({name, from_json(one)});
  return metrics;
}

Json Metrics::in_full() const {
  Json json = to_json();
  const Json drawn = charts.empty() ? Json::object() : Json::from_cbor(charts);
  if (drawn.contains("thresholds")) json["thresholds"] = drawn["thresholds"];
  for (const Json& point : drawn.value("calibration", Json::array())) {
    json["calibration"].push_back({{"predicted", point[0]}, {"observed", point[1]}});
  }
  for (const auto& [name, metrics] : labels) json["labels"][name] = metrics.in_full();
  return json;
}

std::string Metrics::brief(std::string_view name) const {
  for (const std::string_view plainer : {"ndcg@10", "pinball", "deviance", "rmse", "auc", "accuracy"}) {
    if (name == "loss" && values.contains(plainer)) name = plainer;
  }
  return fmt::format("{} {:#.4g}", name, value(name).value_or(loss));
}

std::string Metrics::text(std::string_view also) const {
  std::string text = fmt::format("loss {:#.4g}", loss);
  for (const auto& [name, title, direction] : kMetrics) {
    const bool is_main = name == "auc" || name == "accuracy" || name == "rmse" || name == "coverage" ||
                         name.ends_with("@10") || name == "group_auc";
    const std::optional<double> figure = found_in(values, name);
    if (!figure || (!is_main && name != also)) continue;
    text += direction < 0 ? fmt::format(", {} {:.6g}", name, *figure) : fmt::format(", {} {:.4f}", name, *figure);
    if (const auto popular = found_in(popularity, name)) text += fmt::format(" (popularity's is {:.4f})", *popular);
  }
  for (const auto& [name, metrics] : labels) text += fmt::format("; {}: {}", quote(name), metrics.text(also));
  return text;
}

}  // namespace bivy::models
