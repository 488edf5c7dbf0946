#include "models/retrieval/search.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/backend.h"
#include "graph/ops.h"

namespace bivy::models::retrieval {
namespace {

// So that a block's scores stay in the cache.
constexpr int64_t kQueriesAtOnce = 128;
constexpr int64_t kItemsAtOnce = 1024;

Value all_products(int64_t width) {
  const Graph graph;
  return ops::matmul(graph.input("queries", {"queries", width}),
                     ops::swap_axes(graph.input("items", {"items", width}), 0, 1));
}

}  // namespace

ExactSearch::ExactSearch(Tensor items)
    : items_(std::move(items)),
      backend_(cpu::make_backend(pool_)),
      product_({all_products(items_.shape()[1])}, {}, {*backend_, no_variables_}) {}

void ExactSearch::scan(const Tensor& queries, const Visit& visit) {
  for (int64_t first_query = 0; first_query < queries.rows(); first_query += kQueriesAtOnce) {
    const Tensor some = queries.slice_rows(first_query, std::min(kQueriesAtOnce, queries.rows() - first_query));
    for (int64_t first = 0; first < items_.rows(); first += kItemsAtOnce) {
      const int64_t count = std::min(kItemsAtOnce, items_.rows() - first);
      const Tensor& scores = product_.run({{"queries", some}, {"items", items_.slice_rows(first, count)}})[0];
      for (int64_t i = 0; i < some.rows(); ++i) {
        visit(first_query + i, first, scores.values<float>().subspan(i * count, count));
      }
    }
  }
}

std::vector<std::vector<Found>> ExactSearch::best(const Tensor& queries, std::span<const std::vector<int32_t>> excluded,
                                                  int64_t count) {
  // Each is a heap, with its worst on top.
  std::vector<std::vector<Found>> lists(queries.rows());
  scan(queries, [&](int64_t query, int64_t first, std::span<float> scores) {
    std::vector<Found>& heap = lists[query];
    const auto bar = [&] { return std::ssize(heap) < count ? -std::numeric_limits<float>::infinity() : heap[0].score; };
    const auto beats = [](float least) { return [least](float score) { return score > least; }; };
    // Counting is done in vectors, and most blocks hold nothing.
    if (std::ranges::count_if(scores, beats(bar())) == 0) return;
    for (auto next = scores.begin(); (next = std::find_if(next, scores.end(), beats(bar()))) != scores.end(); ++next) {
      const auto item = static_cast<int32_t>(first + (next - scores.begin()));
      if (std::ranges::binary_search(excluded[query], item)) continue;
      if (std::ssize(heap) == count) {
        std::ranges::pop_heap(heap, std::less());
        heap.pop_back();
      }
      heap.push_back({item, *next});
      std::ranges::push_heap(heap, std::less());
    }
  });
  for (std::vector<Found>& heap : lists) std::ranges::sort_heap(heap, std::less());
  return lists;
}

float dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.F);
}

}  // namespace bivy::models::retrieval
