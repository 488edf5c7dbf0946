#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace bivy::models {

/// The area under a weighted ROC curve, in bounded memory. It is exact up to `most_levels` distinct scores. Beyond
/// that, scores lose low bits until they fit, and those that become equal count as ties.
class Ranking {
 public:
  /// The rows that share a score.
  struct Level {
    uint64_t key = 0;
    double positive = 0;
    double negative = 0;
  };

  explicit Ranking(size_t most_levels) : most_levels_(most_levels) {}

  void add(float probability, bool positive, double weight);
  /// Takes in another ranking's `levels` and `mask`.
  void merge(std::span<const Level> levels, uint64_t mask);

  std::span<const Level> levels() const { return levels_; }
  /// The bits of a score that still count.
  uint64_t mask() const { return mask_; }

  /// Nothing unless there are rows of both kinds.
  std::optional<double> area();
  /// Then the curve, in at most about 200 points: the shares of negatives and of positives above a score.
  std::vector<std::array<float, 2>> curve();

 private:
  void compact();

  size_t most_levels_;
  uint64_t mask_ = UINT64_MAX;
  std::vector<Level> levels_;
};

}  // namespace bivy::models
