#include "models/ranking.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "features/readings.h"

namespace bivy::models {

void Ranking::add(float probability, bool positive, double weight) {
  // The bits of floats that are not negative sort as the floats do.
  levels_.push_back({std::bit_cast<uint32_t>(probability), positive ? weight : 0, positive ? 0 : weight});
  if (levels_.size() >= 2 * most_levels_) compact();
}

void Ranking::merge(std::span<const Level> levels, uint64_t mask) {
  mask_ &= mask;
  levels_.insert(levels_.end(), levels.begin(), levels.end());
  if (levels_.size() >= 2 * most_levels_) compact();
}

void Ranking::compact() {
  std::ranges::sort(levels_, {}, &Level::key);
  for (;; mask_ <<= 1U) {
    size_t kept = 0;
    for (Level level : levels_) {
      level.key &= mask_;
      if (kept > 0 && levels_[kept - 1].key == level.key) {
        levels_[kept - 1].positive += level.positive;
        levels_[kept - 1].negative += level.negative;
      } else {
        levels_[kept++] = level;
      }
    }
    levels_.resize(kept);
    if (kept <= most_levels_) return;
  }
}

std::vector<Ranking::Level> Ranking::at_or_above() {
  compact();
  std::vector<Level> sums;
  Level above;
  for (const Level& level : std::views::reverse(levels_)) {
    above = {level.key, above.positive + level.positive, above.negative + level.negative};
    if (level.positive + level.negative > 0) sums.push_back(above);
  }
  return sums;
}

double Ranking::average_precision() {
  double sum = 0;
  double positives = 0;
  for (const Level& above : at_or_above()) {
    sum += (above.positive - positives) * above.positive / (above.positive + above.negative);
    positives = above.positive;
  }
  return sum / positives;
}

Json Ranking::charts() {
  constexpr double kStep = 0.01;
  const std::vector<Level> sums = at_or_above();
  const Level all = sums.back();
  const auto precision = [](const Level& above) {
    return above.positive > 0 ? above.positive / (above.positive + above.negative) : 0;
  };
  const auto f1 = [&](const Level& above) {
    return 2 * above.positive / (above.positive + above.negative + all.positive);
  };
  std::vector<std::array<double, 2>> roc = {{0, 0}};
  std::vector<std::array<double, 2>> precision_recall;
  for (const Level& above : sums) {
    const std::array point = {above.negative / all.negative, above.positive / all.positive};
    if (point[0] + point[1] < roc.back()[0] + roc.back()[1] + kStep && &above != &sums.back()) continue;
    roc.push_back(point);
    precision_recall.push_back({point[1], precision(above)});
  }

  // Round ones, and the one that gives the best F1.
  std::vector<float> thresholds = {0.01F, 0.02F, 0.05F, 0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F, 0.9F, 0.95F};
  // It lies halfway to the next lower probability, so that rounding moves no row across it.
  const auto best = std::ranges::max_element(sums, {}, f1);
  const uint64_t lower = best + 1 == sums.end() ? best->key : best[1].key;
  const uint64_t halfway = ((best->key + lower + ~mask_ + 1) / 2) & mask_;
  thresholds.push_back(std::bit_cast<float>(static_cast<uint32_t>(halfway)));
  std::ranges::sort(thresholds);
  thresholds.erase(std::ranges::unique(thresholds).begin(), thresholds.end());
  Json table = Json::array();
  for (const float threshold : thresholds) {
    const auto end = std::ranges::partition_point(
        sums, [&](const Level& level) { return level.key >= (std::bit_cast<uint32_t>(threshold) & mask_); });
    const Level above = end == sums.begin() ? Level() : end[-1];
    table.push_back({{"threshold", features::as_float32(threshold)},
                     {"flagged", (above.positive + above.negative) / (all.positive + all.negative)},
                     {"precision", precision(above)},
                     {"recall", above.positive / all.positive},
                     {"f1", f1(above)}});
  }
  return {{"roc", roc}, {"precision_recall", precision_recall}, {"thresholds", table}};
}

std::optional<double> Ranking::area() {
  compact();
  double positives = 0;
  double negatives = 0;
  double ordered_pairs = 0;
  for (const Level& level : levels_) {
    ordered_pairs += level.positive * (negatives + (level.negative / 2));
    positives += level.positive;
    negatives += level.negative;
  }
  if (positives == 0 || negatives == 0) return std::nullopt;
  return ordered_pairs / (positives * negatives);
}

}  // namespace bivy::models
