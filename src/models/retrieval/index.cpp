#include "models/retrieval/index.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {
namespace {

constexpr std::array<int64_t, 5> kTops = {10, 30, 100, 300, 1000};
/// Of the sample's true lists: the share that a tier's graph holds, and the share that a search of it finds.
constexpr double kWantedCover = 0.998;
constexpr double kWantedRecall = 0.97;
/// Beyond this, exact search is about as quick.
constexpr int64_t kMostBreadth = 2048;
constexpr int64_t kItemsForEachHad = 8;
constexpr int64_t kItemsBetweenCheckIns = 4096;

std::string graph_name(int64_t size) { return "graph-" + std::to_string(size); }

std::span<const float> row_of(const Tensor& vectors, int64_t row) {
  return vectors.values<float>().subspan(row * vectors.shape()[1], vectors.shape()[1]);
}

/// Without its last element, which is for popularity.
double squared_norm(std::span<const float> vector) {
  const std::span<const float> learnt = vector.first(vector.size() - 1);
  return dot(learnt, learnt);
}

double usual_norm(const Tensor& vectors) {
  double squares = 1e-12;
  for (int64_t row = 0; row < vectors.rows(); ++row) squares += squared_norm(row_of(vectors, row));
  return std::sqrt(squares / static_cast<double>(vectors.rows()));
}

std::vector<float> mean_row(const Tensor& vectors) {
  std::vector<double> sums(vectors.shape()[1]);
  for (size_t i = 0; const float value : vectors.values<float>()) sums[i++ % sums.size()] += value;
  for (double& sum : sums) sum /= static_cast<double>(vectors.rows());
  return {sums.begin(), sums.end()};
}

/// The graph links items whose own products are large, and so works best if a query is like the items that it wants.
/// Popularity would drown the rest of an item's vector, which is far shorter than a user's, so it is weighted down.
float popularity_weight(const Tensor& items, const Tensor& queries) {
  return static_cast<float>(std::clamp(std::sqrt(usual_norm(items) / usual_norm(queries)) / 2, 1e-3, 1.0));
}

/// By falling score for a usual user whom they suit.
std::vector<int32_t> items_by_best_score(const Tensor& items, const Tensor& queries) {
  constexpr double kCosineOfMatch = 0.5;
  const double scale = kCosineOfMatch * usual_norm(queries);
  std::vector<double> best_score(items.rows());
  for (int64_t item = 0; item < items.rows(); ++item) {
    best_score[item] = (scale * std::sqrt(squared_norm(row_of(items, item)))) + row_of(items, item).back();
  }
  std::vector<int32_t> order(items.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int32_t item) { return best_score[item]; });
  return order;
}

/// For each of kTops, how many of the first items in `order` its graph holds.
std::array<int64_t, kTops.size()> sizes_of_graphs(std::span<const int32_t> order,
                                                  std::span<const std::vector<Found>> exact) {
  std::vector<int32_t> place_of(order.size());
  for (int32_t place = 0; const int32_t item : order) place_of[item] = place++;
  std::array<int64_t, kTops.size()> sizes{};
  int64_t larger = std::ssize(order);
  for (const size_t tier : std::views::iota(size_t{0}, kTops.size()) | std::views::reverse) {
    std::vector<int32_t> places = {0};
    for (const std::vector<Found>& list : exact) {
      for (const Found& found : list | std::views::take(kTops.at(tier))) places.push_back(place_of[found.item]);
    }
    const auto last = places.begin() + static_cast<int64_t>(kWantedCover * static_cast<double>(places.size()));
    std::ranges::nth_element(places, last);
    // Leaving items out, or keeping another graph, is worth it only if that saves a third.
    if (const int64_t needed = *last + 1; 3 * needed <= 2 * larger) larger = needed;
    sizes.at(tier) = larger;
  }
  return sizes;
}

}  // namespace

TensorMap Index::build(const Tensor& items, const Sample& sample, ThreadPool& pool,
                       const std::function<void()>& check_in) {
  const std::vector<std::vector<Found>> exact = ExactSearch(items).best(sample.queries, sample.had, kTops.back());
  const std::vector<int32_t> order = items_by_best_score(items, sample.queries);
  const std::array sizes = sizes_of_graphs(order, exact);
  const int64_t width = items.shape()[1];
  Index index(items, popularity_weight(items, sample.queries));
  // Taking it away changes all of a query's scores alike.
  const std::vector<float> mean = mean_row(items);

  // Each graph is the one before it, grown further.
  Hnsw growing(width, sizes.back(), pool.size());
  int64_t added = 0;
  const auto grow_to = [&](int64_t size) {
    while (added < size) {
      check_in();
      const std::span some = std::span(order).subspan(added, std::min(kItemsBetweenCheckIns, size - added));
      pool.run(std::ssize(some), [&](int64_t i) {
        std::vector<float> placed(width);
        std::ranges::transform(row_of(items, some[i]), mean, placed.begin(), std::minus());
        placed.back() *= index.popularity_weight_;
        growing.add(some[i], placed);
      });
      added += std::ssize(some);
    }
  };

  TensorMap saved;
  std::vector<int64_t> tiers;
  Tensor graph;
  for (size_t number = 0; number < kTops.size(); ++number) {
    const Tier tier{.top = kTops.at(number), .size = sizes.at(number), .breadth = 0};
    if (added < tier.size) {
      grow_to(tier.size);
      graph = growing.save();
      index.graphs_.try_emplace(tier.size, width, tier.size, graph);
    }
    const std::optional<int64_t> breadth = index.least_breadth(tier, sample, exact, check_in);
    if (!breadth) continue;
    saved[graph_name(tier.size)] = graph;
    tiers.insert(tiers.end(), {tier.top, tier.size, *breadth});
  }
  if (tiers.empty()) return {};
  saved["tiers"] = tensor_of(tiers);
  saved["weight"] = tensor_of(std::vector{index.popularity_weight_});
  return saved;
}

std::optional<int64_t> Index::least_breadth(Tier tier, const Sample& sample, std::span<const std::vector<Found>> exact,
                                            const std::function<void()>& check_in) const {
  // Longer lists show as much with fewer users.
  const int64_t users = std::min(std::ssize(exact), std::max<int64_t>(20'000 / tier.top, 100));
  for (tier.breadth = tier.top + 14; tier.breadth <= kMostBreadth; tier.breadth += tier.breadth / 8) {
    check_in();
    double wanted = 0;
    double found = 0;
    for (int64_t i = 0; i < users; ++i) {
      const int64_t user = i * std::ssize(exact) / users;
      std::vector<int32_t> best;
      for (const Found& one : exact[user] | std::views::take(tier.top)) best.push_back(one.item);
      std::ranges::sort(best);
      wanted += static_cast<double>(best.size());
      for (const Found& one : search(tier, row_of(sample.queries, user), sample.had[user], tier.top)) {
        if (std::ranges::binary_search(best, one.item)) ++found;
      }
    }
    if (found >= kWantedRecall * wanted) return tier.breadth;
  }
  return std::nullopt;
}

Index::Index(const TensorSources& saved, Tensor items) : items_(std::move(items)) {
  const std::vector<float> weight = read_array<float>(saved, "weight");
  const std::vector<int64_t> tiers = read_array<int64_t>(saved, "tiers");
  if (weight.size() != 1 || tiers.size() % 3 != 0) refuse_damaged("index");
  popularity_weight_ = weight[0];
  for (size_t first = 0; first < tiers.size(); first += 3) {
    const Tier& tier = tiers_.emplace_back(tiers[first], tiers[first + 1], tiers[first + 2]);
    const auto graph = saved.find(graph_name(tier.size));
    if (graph == saved.end() || tier.breadth < 1 || tier.breadth > kMostBreadth) refuse_damaged("index");
    if (graphs_.contains(tier.size)) continue;
    graphs_.try_emplace(tier.size, items_.shape()[1], tier.size, graph->second.read({0, graph->second.rows()}));
  }
}

std::optional<std::vector<Found>> Index::best(std::span<const float> query, std::span<const int32_t> excluded,
                                              int64_t top) const {
  // A user who may have had much of a graph needs the items that it leaves out.
  const auto tier = std::ranges::find_if(tiers_, [&](const Tier& one) {
    return one.top >= top && (one.size == items_.rows() || one.size >= kItemsForEachHad * std::ssize(excluded));
  });
  if (tier == tiers_.end()) return std::nullopt;
  std::vector<Found> list = search(*tier, query, excluded, top);
  return std::ssize(list) < top ? std::nullopt : std::optional(std::move(list));
}

std::vector<Found> Index::search(const Tier& tier, std::span<const float> query, std::span<const int32_t> excluded,
                                 int64_t top) const {
  std::vector<float> placed(query.begin(), query.end());
  placed.back() /= popularity_weight_;
  std::vector<Found> list;
  for (const int32_t item : graphs_.at(tier.size).search(placed, excluded, tier.breadth) | std::views::take(top)) {
    if (item < 0 || item >= items_.rows()) refuse_damaged("index");
    list.push_back({item, dot(query, row_of(items_, item))});
  }
  std::ranges::sort(list, std::less());
  return list;
}

}  // namespace bivy::models::retrieval
