#include "models/list_tally.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "models/packed_bytes.h"

namespace bivy::models {
namespace {

double discount_at(size_t place) { return place < 10 ? 1 / std::log2(static_cast<double>(place) + 2) : 0; }

/// Takes the first rows that are alike in that field off `rest`.
template <typename Row, typename Field>
std::span<const Row> take_alike(std::span<const Row>& rest, Field Row::* field) {
  size_t count = 1;
  while (count < rest.size() && rest[count].*field == rest[0].*field) ++count;
  const std::span<const Row> alike = rest.first(count);
  rest = rest.subspan(count);
  return alike;
}

}  // namespace

struct ListTally::Sums {
  /// The rows come with the highest score first.
  void add(std::span<const Row> group) {
    double exponentials = 0;
    for (const Row& row : group) exponentials += std::exp(row.score - group[0].score);
    for (const Row& row : group) loss += row.gain * (std::log(exponentials) + group[0].score - row.score);

    std::vector<float> gains(group.size());
    std::ranges::transform(group, gains.begin(), &Row::gain);
    std::ranges::sort(gains, std::greater());
    if (gains.front() == gains.back()) return;
    double best = 0;
    for (size_t place = 0; place < gains.size(); ++place) best += gains[place] * discount_at(place);
    add_order(group, best);
  }

  // Rows that tie share their places.
  void add_order(std::span<const Row> group, double best_gain) {
    double gain = 0;
    double positives = 0;
    double right_pairs = 0;
    for (size_t place = 0; place < group.size();) {
      std::span<const Row> rest = group.subspan(place);
      const std::span<const Row> tied = take_alike(rest, &Row::score);
      double their_gain = 0;
      double discount = 0;
      double their_positives = 0;
      for (const Row& row : tied) {
        their_gain += row.gain;
        discount += discount_at(place++);
        their_positives += row.gain > 0 ? 1 : 0;
      }
      const auto count = static_cast<double>(tied.size());
      gain += their_gain * discount / count;
      right_pairs += (count - their_positives) * (positives + (their_positives / 2));
      positives += their_positives;
    }
    ndcgs.add(gain / best_gain);
    if (const double negatives = static_cast<double>(group.size()) - positives; negatives > 0) {
      aucs.add(right_pairs / positives / negatives);
    }
  }

  MetricValues values() const {
    MetricValues found;
    if (ndcgs.count > 0) found["ndcg@10"] = ndcgs.sum / ndcgs.count;
    if (aucs.count > 0) found["group_auc"] = aucs.sum / aucs.count;
    return found;
  }

  struct Mean {
    void add(double value) {
      sum += value;
      ++count;
    }

    double sum = 0;
    double count = 0;
  };

  double loss = 0;
  Mean ndcgs;
  Mean aucs;
};

void ListTally::add(std::span<const int64_t> groups, std::span<const float> scores, std::span<const float> gains) {
  for (size_t i = 0; i < groups.size(); ++i) rows_.push_back({groups[i], scores[i], gains[i]});
}

void ListTally::write(std::string& bytes) const { put_array<Row>(bytes, rows_); }

void ListTally::merge(std::string_view& bytes) { std::ranges::copy(take_array<Row>(bytes), std::back_inserter(rows_)); }

Metrics ListTally::metrics() {
  const auto is_finite = [](const Row& row) { return std::isfinite(row.score); };
  if (!std::ranges::all_of(rows_, is_finite)) return {.loss = NAN};
  std::ranges::sort(rows_, std::greater(), [](const Row& row) { return std::tuple(row.group, row.score, row.gain); });
  Sums model;
  Sums constant;
  for (std::span<const Row> rest = rows_; !rest.empty();) {
    const std::span<const Row> group = take_alike(rest, &Row::group);
    model.add(group);
    std::vector<Row> level(group.begin(), group.end());
    for (Row& row : level) row.score = 0;
    constant.add(level);
  }
  const auto rows = static_cast<double>(rows_.size());
  Metrics metrics{.loss = model.loss / rows, .values = model.values(), .constant = constant.values()};
  metrics.constant["loss"] = constant.loss / rows;
  return metrics;
}

}  // namespace bivy::models
