#include "models/ranking.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"

namespace bivy::models {
namespace {

struct Row {
  float score;
  bool positive;
  double weight;
};

std::vector<Row> random_rows(uint64_t seed, int count, double levels) {
  std::vector<Row> rows;
  for (int i = 0; i < count; ++i) {
    const double score = std::floor(random_unit(seed, i) * levels) / levels;
    rows.push_back({static_cast<float>(score), random_unit(seed + 1, i) < score, random_unit(seed + 2, i)});
  }
  return rows;
}

// The chance that a positive row outranks a negative one.
double area_by_pairs(const std::vector<Row>& rows) {
  double won = 0;
  double all = 0;
  for (const Row& high : rows) {
    for (const Row& low : rows) {
      if (!high.positive || low.positive) continue;
      all += high.weight * low.weight;
      won += high.weight * low.weight * (high.score == low.score ? 0.5 : static_cast<double>(high.score > low.score));
    }
  }
  return won / all;
}

Ranking ranking_of(std::span<const Row> rows, size_t most_levels) {
  Ranking ranking(most_levels);
  for (const Row& row : rows) ranking.add(row.score, row.positive, row.weight);
  return ranking;
}

TEST(Ranking, IsExactWithTiesAndWeights) {
  for (const double levels : {3.0, 40.0, 1e6}) {
    const std::vector<Row> rows = random_rows(7, 500, levels);
    EXPECT_NEAR(ranking_of(rows, 1024).area().value_or(0), area_by_pairs(rows), 1e-12);
  }
}

TEST(Ranking, StaysCloseInLittleMemoryAndWhenMerged) {
  const std::vector<Row> rows = random_rows(11, 3000, 1e6);
  Ranking merged = ranking_of(std::span(rows).first(2900), 256);
  const Ranking rest = ranking_of(std::span(rows).subspan(2900), 256);
  merged.merge(rest.levels(), rest.mask());
  EXPECT_NEAR(merged.area().value_or(0), area_by_pairs(rows), 5e-3);
  EXPECT_LE(merged.levels().size(), 256);
}

TEST(Ranking, HasNoAreaWithOneKindOfRow) {
  const std::vector<Row> rows = {{0.2F, true, 1}, {0.7F, true, 1}, {0.5F, false, 0}};
  EXPECT_FALSE(ranking_of(rows, 16).area().has_value());
}

}  // namespace
}  // namespace bivy::models
