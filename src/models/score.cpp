#include "models/score.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace bivy::models {
namespace {

constexpr size_t kMostLevels = size_t{1} << 20U;
constexpr size_t kMostRankedClasses = 32;

constexpr auto kOptionalMetrics = std::to_array<std::pair<const char*, std::optional<double> Metrics::*>>(
    {{"auc", &Metrics::auc}, {"accuracy", &Metrics::accuracy}, {"rmse", &Metrics::rmse}});

template <typename T>
void put(std::string& bytes, std::span<const T> items) {
  bytes.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

template <typename T>
std::vector<T> take(std::string_view& bytes, size_t count) {
  BIVY_CHECK(count <= bytes.size() / sizeof(T));
  std::vector<T> items(count);
  std::copy_n(bytes.data(), count * sizeof(T), reinterpret_cast<char*>(items.data()));
  bytes.remove_prefix(count * sizeof(T));
  return items;
}

}  // namespace

Json Metrics::to_json() const {
  Json json = {{"rows", rows}, {"loss", loss}};
  for (const auto& [name, metric] : kOptionalMetrics) {
    if (this->*metric) json[name] = *(this->*metric);
  }
  if (accuracy && !auc) json["auc"] = nullptr;
  return json;
}

Metrics Metrics::from_json(const Json& json) {
  Metrics metrics{.rows = json.at("rows"), .loss = json.at("loss")};
  for (const auto& [name, metric] : kOptionalMetrics) {
    if (json.contains(name) && json[name].is_number()) metrics.*metric = json[name].get<double>();
  }
  return metrics;
}

std::string Metrics::text() const {
  std::string text = fmt::format("loss {:#.4g}", loss);
  if (auc) text += fmt::format(", auc {:.4f}", *auc);
  if (accuracy) text += fmt::format(", accuracy {:.4f}", *accuracy);
  if (rmse) text += fmt::format(", rmse {:.6g}", *rmse);
  return text;
}

size_t likeliest(std::span<const float> probabilities) {
  return std::ranges::max_element(probabilities) - probabilities.begin();
}

Score::Score(const features::Label& label) : classes_(label.classes.size()), scale_(label.scale) {
  const size_t ranked = classes_ == 2 ? 1 : classes_;
  if (ranked > 0 && ranked <= kMostRankedClasses) rankings_.assign(ranked, Ranking(kMostLevels / ranked));
}

void Score::add(const Tensor& predictions, const TensorMap& rows) {
  const std::span<const float> values = predictions.values<float>();
  const Tensor& labels = rows.at("label");
  const auto weights = rows.find("weight");
  for (int64_t row = 0; row < labels.rows(); ++row) {
    const double weight = weights == rows.end() ? 1 : weights->second.values<float>()[row];
    totals_.weight += weight;
    if (classes_ > 0) {
      add_class(values.subspan(row * classes_, classes_), labels.values<int32_t>()[row], weight);
    } else {
      totals_.loss += weight * std::pow(double{values[row]} - labels.values<float>()[row], 2);
    }
  }
  totals_.rows += labels.rows();
}

void Score::add_class(std::span<const float> probabilities, size_t truth, double weight) {
  totals_.loss -= weight * std::log(std::max(probabilities[truth], std::numeric_limits<float>::min()));
  if (likeliest(probabilities) == truth) totals_.correct += weight;
  size_t ranked = classes_ - rankings_.size();
  for (Ranking& ranking : rankings_) {
    ranking.add(probabilities[ranked], ranked == truth, weight);
    ++ranked;
  }
}

std::string Score::to_bytes() const {
  std::string bytes;
  put<Totals>(bytes, {&totals_, 1});
  for (const Ranking& ranking : rankings_) {
    put<uint64_t>(bytes, std::array{ranking.levels().size(), ranking.mask()});
    put(bytes, ranking.levels());
  }
  return bytes;
}

void Score::merge(std::string_view bytes) {
  const Totals other = take<Totals>(bytes, 1)[0];
  totals_.rows += other.rows;
  totals_.weight += other.weight;
  totals_.loss += other.loss;
  totals_.correct += other.correct;
  for (Ranking& ranking : rankings_) {
    const std::vector<uint64_t> size_and_mask = take<uint64_t>(bytes, 2);
    ranking.merge(take<Ranking::Level>(bytes, size_and_mask[0]), size_and_mask[1]);
  }
}

Metrics Score::metrics() {
  if (totals_.rows == 0) throw InputError("there are no rows to score. Check that the files hold more than a header.");
  if (totals_.weight == 0) throw InputError("every row to score has a weight of 0. Give other rows, or other weights.");
  Metrics metrics{.rows = totals_.rows, .loss = totals_.loss / totals_.weight};
  if (classes_ == 0) {
    metrics.rmse = std::sqrt(metrics.loss) * scale_;
    return metrics;
  }
  metrics.accuracy = totals_.correct / totals_.weight;
  double sum = 0;
  int count = 0;
  for (Ranking& ranking : rankings_) {
    if (const std::optional<double> area = ranking.area()) {
      sum += *area;
      ++count;
    }
  }
  if (count > 0) metrics.auc = sum / count;
  return metrics;
}

}  // namespace bivy::models
