#include "train/kinds/tabular/statistics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/random.h"
#include "graph/gradient.h"
#include "graph/model_names.h"
#include "graph/ops.h"

namespace bivy::tabular {
namespace {

/// The statistics' own, which have nothing to do with a tuning's.
constexpr int64_t kFolds = 16;
/// A prime, by which a bucket's folds lie apart.
constexpr double kFoldStride = 104'729;
/// A prime, whose square fits 63 bits.
constexpr int64_t kHashRange = 2'147'483'647;

Value remainder(const Value& x, int64_t divisor) {
  return x - (ops::quotient(x, static_cast<double>(divisor)) * static_cast<double>(divisor));
}

Value random_factors(const Graph& graph, std::string_view name, int64_t count) {
  std::vector<int64_t> factors(count);
  for (int64_t i = 0; i < count; ++i)
    factors[i] = static_cast<int64_t>(random_below(named_stream(0, name), i, kHashRange));
  return graph.constant(Tensor::of({count}, factors));
}

Value ids_input(const Graph& graph, const features::Layout& layout) {
  return ops::cast(graph.input("ids", {kBatch, layout.ids.size()}, DType::Int32), DType::Int64);
}

/// [batch, pairs].
Value hashes_of(const Graph& graph, const features::Layout& layout, const Crosses& crosses) {
  const Value ids = ids_input(graph, layout);
  const int64_t pairs = std::ssize(crosses.pairs);
  Value hash = random_factors(graph, "pair", pairs);
  for (const size_t side : {0, 1}) {
    std::vector<int32_t> slots;
    slots.reserve(pairs);
    for (const std::array<int32_t, 2>& pair : crosses.pairs) slots.push_back(pair.at(side));
    hash = hash + (ops::take(ids, graph.constant(Tensor::of({pairs}, slots)), 1) *
                   random_factors(graph, side == 0 ? "first" : "second", pairs));
  }
  return remainder(hash, kHashRange);
}

// It follows from the row's contents, so it is the same in each epoch and on any worker, and copies share it.
Value fold_of(const Graph& graph, const features::Layout& layout) {
  const Value ids = ids_input(graph, layout);
  Value parts = ids;
  if (!layout.values.empty()) {
    const Value values = ops::clamp(graph.input("values", {kBatch, layout.values.size()}), -8, 8);
    parts = ops::concat({ids, ops::cast((values + 8) * 1024, DType::Int64)}, 1);
  }
  const Value terms = parts * random_factors(graph, "fold", *parts.shape()[1].fixed());
  return remainder(remainder(ops::sum(terms, {1}, true), kHashRange), kFolds);
}

/// With a mean of about 0 and a deviation of about 1.
Value centred(const Graph& graph, const features::Label& label) {
  if (label.classes.empty()) {
    return ops::clamp(graph.input(kLabel, {kBatch}) - (label.objective.deviance_power() ? 1 : 0), -10, 10);
  }
  const double share =
      static_cast<double>(label.counts[1] + 1) / static_cast<double>(label.counts[0] + label.counts[1] + 2);
  const Value second = ops::cast(graph.input(kLabel, {kBatch}, DType::Int32), DType::Float32);
  return (second - share) / std::sqrt(share * (1 - share));
}

Value counts_named(const Graph& graph, const char* name, const Crosses& crosses) {
  return graph.variable({.name = name, .shape = {crosses.buckets, 2}, .role = Variable::Role::Buffer});
}

/// From [batch, pairs, 2].
Value inputs_from(const Value& counted) {
  // A value's mean is pulled towards that of all rows, as if it had this many more.
  constexpr double kPriorRows = 4;
  const Shape shape = {kBatch, counted.shape()[1]};
  const Value rows = ops::relu(ops::reshape(ops::slice(counted, 2, 0, 1), shape));
  const Value sums = ops::where(rows > 0, ops::reshape(ops::slice(counted, 2, 1, 1), shape), 0);
  return ops::concat({sums / (rows + kPriorRows), (ops::log1p(rows) - 2) / 4}, 1);
}

// By way of distinct rows, as a table's gradient goes, so that workers exchange only those.
Value added_to(const Value& table, const Value& buckets, const Value& additions) {
  Gradient sum(table);
  sum.add(Rows{buckets, additions});
  const auto [ids, values] = sum.distinct_rows();
  return ops::assign(table, ops::scatter_set(table, ids, ops::take(table, ids) + values));
}

}  // namespace

bool is_large_category(const features::Layout::Id& id) {
  constexpr int32_t kManyValues = 100;
  return id.role == features::Layout::IdRole::Category && id.size >= kManyValues;
}

Crosses choose_crosses(const features::Preprocessing& preprocessing, int64_t columns, int64_t rows) {
  // Values that share a bucket are noise to each other, which soon shows in the loss.
  constexpr int64_t kMostBuckets = 1 << 22;
  constexpr int64_t kBucketsForEntry = 4;
  const features::Layout layout = preprocessing.layout();
  std::vector<int32_t> slots(layout.ids.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::stable_sort(slots, std::greater(), [&](int32_t slot) { return layout.ids[slot].size; });
  slots.resize(preprocessing.label.classes.size() > 2 ? 0 : std::min<size_t>(slots.size(), columns));
  Crosses crosses{.rows = rows};
  for (size_t i = 0; i < slots.size(); ++i) {
    if (is_large_category(layout.ids[slots[i]])) crosses.large.push_back(slots[i]);
    for (size_t j = i; j < slots.size(); ++j) {
      crosses.pairs.push_back({slots[i], slots[j]});
      const int64_t combinations = int64_t{layout.ids[slots[i]].size} * (i == j ? 1 : layout.ids[slots[j]].size);
      const int64_t entries = std::min(4 * kFolds * combinations, rows);
      crosses.buckets = std::min(crosses.buckets + (kBucketsForEntry * entries), kMostBuckets);
    }
  }
  return crosses;
}

Statistics::Statistics(const Graph& graph, const features::Preprocessing& preprocessing, const Crosses& crosses)
    : rows_(crosses.rows),
      table_(counts_named(graph, kStatistics[0], crosses)),
      by_fold_(counts_named(graph, kStatistics[1], crosses)),
      buckets_(remainder(hashes_of(graph, preprocessing.layout(), crosses), crosses.buckets)),
      fold_buckets_(remainder(buckets_ + (fold_of(graph, preprocessing.layout()) * kFoldStride), crosses.buckets)),
      centred_label_(centred(graph, preprocessing.label)) {}

Value Statistics::in_training() const {
  return inputs_from(ops::take(table_, buckets_) - ops::take(by_fold_, fold_buckets_));
}

// Weighed so that the counts are as large as in training.
Value Statistics::in_use() const { return inputs_from(ops::take(table_, buckets_) * (1 - (1.0 / kFolds))); }

std::vector<Value> Statistics::counting() const {
  if (rows_ == 0) return {};
  const Graph graph = table_.graph();
  const Value seen = graph.variable({.name = "statistics/rows", .role = Variable::Role::State});
  const Value label = ops::expand_dims(centred_label_, 1);
  const Value of_row = ops::concat({ops::broadcast(graph.scalar(1), {kBatch, 1}), label}, 1) *
                       ops::cast(seen < static_cast<double>(rows_), DType::Float32);
  const Value additions = ops::broadcast(ops::expand_dims(of_row, 1), {kBatch, buckets_.shape()[1], 2});
  return {added_to(table_, buckets_, additions), added_to(by_fold_, fold_buckets_, additions),
          ops::assign(seen, seen + ops::extent(graph, kBatch))};
}

}  // namespace bivy::tabular
