#include "models/ranking.h"

#include <algorithm>
#include <bit>
#include <ranges>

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

std::vector<std::array<float, 2>> Ranking::curve() {
  constexpr float kStep = 0.01F;
  compact();
  Level all;
  for (const Level& level : levels_) all = {0, all.positive + level.positive, all.negative + level.negative};
  std::vector<std::array<float, 2>> points = {{0, 0}};
  Level above;
  for (const Level& level : std::views::reverse(levels_)) {
    above = {0, above.positive + level.positive, above.negative + level.negative};
    const std::array point = {static_cast<float>(above.negative / all.negative),
                              static_cast<float>(above.positive / all.positive)};
    if (point[0] + point[1] >= points.back()[0] + points.back()[1] + kStep) points.push_back(point);
  }
  points.push_back({1, 1});
  return points;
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
