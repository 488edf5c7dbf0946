#include "models/score.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "models/network.h"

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
std::vector<T> unpacked(std::string_view& bytes, size_t count) {
  BIVY_CHECK(count <= bytes.size() / sizeof(T));
  std::vector<T> items(count);
  bytes.copy(reinterpret_cast<char*>(items.data()), count * sizeof(T));
  bytes.remove_prefix(count * sizeof(T));
  return items;
}

// Where a second axis could be the classes as well, it is not known which one is.
bool classes_last(const Shape& scores, const Shape& labels) {
  return Shape(scores.begin(), scores.end() - 1) == labels && (scores.size() == 2 || scores[1] != scores.back());
}

double hot_class(const Tensor& code) {
  int64_t hottest = 0;
  for (int64_t i = 1; i < code.size(); ++i) hottest = code.at(i) > code.at(hottest) ? i : hottest;
  return static_cast<double>(hottest);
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

Score::Score(const Model& model)
    : mean_(model.preprocessing.label.mean),
      scale_(model.preprocessing.label.scale),
      weighted_(model.preprocessing.weight.has_value()),
      own_loss_(model.graph.outputs().contains(kValidationLoss)) {
  const std::vector<GraphInput> inputs = inputs_of(model.graph);
  const auto label = std::ranges::find(inputs, kLabel, &GraphInput::name);
  const bool classifier = model.graph.outputs().contains(kProbabilities);
  const Value result = model.graph.output(outputs_.emplace_back(classifier ? kProbabilities : kOutput));
  if (own_loss_) outputs_.emplace_back(kValidationLoss);
  if (label != inputs.end() && result.dtype() == DType::Float32 && result.rank() > 0 &&
      result.shape()[0] == label->type.shape[0]) {
    const Dim labels = product(label->type.shape);
    classes_ = result.shape().back().fixed().value_or(0);
    if (product(result.shape()) == labels) {
      task_ = classifier ? Task::OneHot : Task::Amounts;
    } else if (classifier ? result.shape()[0] == labels
                          : is_integer(label->type.dtype) && classes_last(result.shape(), label->type.shape)) {
      task_ = Task::Classes;
    }
  }
  if (!own_loss_ && (task_ == Task::Nothing || (task_ == Task::Classes && !classifier))) {
    throw InputError("the model has no loss to be scored by. Train it first, or import it with its loss.");
  }
  const size_t ranked = classes_ == 2 ? 1 : classes_;
  if (classifier && ranked <= kMostRankedClasses) rankings_.assign(ranked, Ranking(kMostLevels / ranked));
}

void Score::add(const TensorMap& results, const TensorMap& rows) {
  const int64_t count = rows.begin()->second.rows();
  for (int64_t row = 0; row < count; ++row) {
    const double weight = weighted_ ? rows.at("weight").at(row) : 1;
    totals_.weight += weight;
    if (task_ == Task::Nothing) continue;
    const Tensor labels = rows.at(kLabel).slice_rows(row, 1);
    const std::span<const float> values = results.at(outputs_[0]).slice_rows(row, 1).values<float>();
    if (task_ == Task::OneHot) add_class(values, hot_class(labels), weight);
    for (int64_t i = 0; task_ == Task::Classes && i < labels.size(); ++i) {
      add_class(values.subspan(i * classes_, classes_), labels.at(i), weight);
    }
    for (int64_t i = 0; task_ == Task::Amounts && i < labels.size(); ++i) {
      totals_.judged += weight;
      totals_.sum += weight * std::pow(values[i] - labels.at(i), 2);
      diagnosis_.add_amount(mean_ + (scale_ * values[i]), mean_ + (scale_ * labels.at(i)));
    }
  }
  if (own_loss_) totals_.loss += results.at(kValidationLoss).at(0) * static_cast<double>(count);
  totals_.rows += count;
}

void Score::add_class(std::span<const float> scores, double truth, double weight) {
  // A network's loss may allow other labels: an ignore_index, or a soft target.
  if (truth < 0 || truth >= static_cast<double>(classes_) || truth != std::floor(truth)) return;
  const auto right = static_cast<size_t>(truth);
  if (!own_loss_) totals_.loss -= weight * std::log(std::max(scores[right], std::numeric_limits<float>::min()));
  totals_.judged += weight;
  if (likeliest(scores) == right) totals_.sum += weight;
  if (outputs_[0] == kProbabilities) diagnosis_.add_class(scores, right, weight);
  size_t ranked = classes_ - rankings_.size();
  for (Ranking& ranking : rankings_) {
    ranking.add(scores[ranked], ranked == right, weight);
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
  Json::to_cbor(diagnosis_.state(), bytes);
  return bytes;
}

void Score::merge(std::string_view bytes) {
  const Totals other = unpacked<Totals>(bytes, 1)[0];
  totals_.rows += other.rows;
  totals_.weight += other.weight;
  totals_.loss += other.loss;
  totals_.judged += other.judged;
  totals_.sum += other.sum;
  for (Ranking& ranking : rankings_) {
    const std::vector<uint64_t> size_and_mask = unpacked<uint64_t>(bytes, 2);
    ranking.merge(unpacked<Ranking::Level>(bytes, size_and_mask[0]), size_and_mask[1]);
  }
  diagnosis_.merge(Json::from_cbor(bytes));
}

Metrics Score::metrics() {
  if (totals_.rows == 0) throw InputError("there are no rows to score. Check that the files hold more than a header.");
  if (totals_.weight == 0) throw InputError("every row to score has a weight of 0. Give other rows, or other weights.");
  Metrics metrics{.rows = totals_.rows, .loss = totals_.loss / totals_.weight};
  if (totals_.judged == 0) return metrics;
  Json charts = diagnosis_.charts();
  if (rankings_.size() == 1 && rankings_[0].area()) charts["roc"] = rankings_[0].curve();
  metrics.charts = Json::to_cbor(charts);
  const double mean = totals_.sum / totals_.judged;
  if (task_ == Task::Amounts) {
    if (!own_loss_) metrics.loss = mean;
    metrics.rmse = std::sqrt(mean) * scale_;
    return metrics;
  }
  metrics.accuracy = mean;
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
