#include "models/retrieval/ranks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "models/packed_bytes.h"

namespace bivy::models::retrieval {
namespace {

constexpr std::array<const char*, 3> kGainNames = {"ndcg@10", "recall@10", "recall@100"};

/// How one wanted item stands against the others so far.
struct RunningRank {
  void add(std::span<const float> scores) {
    // A tie counts against it, or a model that gave all items one score would be perfect.
    ahead += std::ranges::count_if(scores, [this](float other) { return other >= score; });
    const float next = std::max(highest, std::ranges::max(scores));
    float sum = 0;
    for (const float other : scores) sum += std::exp(other - next);
    exponentials = (exponentials * std::exp(highest - next)) + sum;
    highest = next;
  }
  double loss() const { return std::log(exponentials) + highest - score; }

  float score = 0;
  /// Sorted: what the user has had, and the wanted item itself.
  std::vector<int32_t> left_out;
  int64_t ahead = 0;
  /// The sum of exp(score - highest).
  float highest = score;
  double exponentials = 1;
};

}  // namespace

RankTally::RankTally(const Tensor& items, std::span<const float> counts)
    : items_(items), search_(items), places_(items.rows()) {
  std::vector<int32_t> order(items.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t item) { return counts[item]; });
  for (int32_t place = 0; const int32_t item : order) places_[item] = place++;
}

void RankTally::add_rank(Gains& gains, int64_t ahead) {
  gains[0] += ahead < 10 ? 1 / std::log2(static_cast<double>(ahead) + 2) : 0;
  gains[1] += ahead < 10 ? 1 : 0;
  gains[2] += ahead < 100 ? 1 : 0;
}

void RankTally::add(const Users& users, const Tensor& vectors, std::span<const int32_t> wanted) {
  std::vector<RunningRank> ranks;
  for (int64_t i = 0; const int32_t item : wanted) {
    const std::span<const int32_t> had = users[i].had;
    const float score = dot(vectors.slice_rows(i++, 1).values<float>(), items_.slice_rows(item, 1).values<float>());
    RunningRank& rank = ranks.emplace_back(score, std::vector(had.begin(), had.end()));
    rank.left_out.push_back(item);
    std::ranges::sort(rank.left_out);
    const auto had_before = std::ranges::count_if(had, [&](int32_t other) { return places_[other] < places_[item]; });
    add_rank(sums_.popularity, places_[item] - had_before);
  }
  search_.scan(vectors, [&](int64_t query, int64_t first, std::span<float> scores) {
    const std::vector<int32_t>& left_out = ranks[query].left_out;
    for (auto item = std::ranges::lower_bound(left_out, first);
         item != left_out.end() && *item < first + std::ssize(scores); ++item) {
      scores[*item - first] = -std::numeric_limits<float>::infinity();
    }
    ranks[query].add(scores);
  });
  for (const RunningRank& rank : ranks) {
    ++sums_.events;
    sums_.loss += rank.loss();
    add_rank(sums_.model, rank.ahead);
  }
}

void RankTally::add_unknown_item() {
  ++sums_.events;
  ++sums_.unknown.events;
}

RankTally::Unknown RankTally::unknown(const std::vector<std::string>& parts) {
  Unknown all;
  for (std::string_view part : parts) {
    const Unknown some = take_array<Sums>(part).at(0).unknown;
    all.events += some.events;
    all.users += some.users;
  }
  return all;
}

std::string RankTally::to_bytes() const {
  std::string bytes;
  put_array<Sums>(bytes, {&sums_, 1});
  return bytes;
}

Metrics RankTally::metrics(const std::vector<std::string>& parts) {
  Metrics all;
  int64_t repeats = 0;
  for (std::string_view part : parts) {
    const Sums sums = take_array<Sums>(part).at(0);
    all.rows += sums.events;
    all.loss += sums.loss;
    repeats += sums.repeats;
    for (size_t i = 0; i < kGainNames.size(); ++i) {
      all.values[kGainNames[i]] += sums.model[i];
      all.popularity[kGainNames[i]] += sums.popularity[i];
    }
  }
  const auto events = static_cast<double>(all.rows);
  all.loss /= std::max(events - static_cast<double>(unknown(parts).events), 1.0);
  if (repeats > 0) all.values["repeats"] = static_cast<double>(repeats) / events;
  for (const char* name : kGainNames) {
    all.values[name] /= events;
    all.popularity[name] /= events;
  }
  return all;
}

}  // namespace bivy::models::retrieval
