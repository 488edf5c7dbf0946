#include "models/lengths.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "features/preprocessing.h"
#include "models/network.h"

namespace bivy::models {
namespace {

/// An import makes sure that the model works from this length up.
constexpr int64_t kShortestBatch = 8;
constexpr int64_t kMiddlingLength = 128;

/// With 4 steps, these are 8, 12, ..., 32, 40, 48, 56, 64, 80 and so on. With 8, they are 8, 9, ..., 16, 18 and so on.
int64_t rounded_length(int64_t length, int64_t steps_per_doubling) {
  const auto floor = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)));
  const int64_t step = std::max<int64_t>(floor / steps_per_doubling, steps_per_doubling > 4 ? 1 : 4);
  return std::max((length + step - 1) / step * step, kShortestBatch);
}

Tensor first_of_each_row(const Tensor& padded, int64_t length) {
  if (padded.shape()[1] == length) return padded;
  Extents shape = padded.shape();
  shape[1] = length;
  Tensor kept(padded.dtype(), shape);
  for (int64_t row = 0; row < padded.rows(); ++row) {
    const std::span<std::byte> into = kept.slice_rows(row, 1).bytes();
    std::copy_n(padded.slice_rows(row, 1).bytes().begin(), into.size(), into.begin());
  }
  return kept;
}

}  // namespace

VaryingLengths::VaryingLengths(const Graph& graph) {
  for (const auto& [name, type] : inputs_of(graph)) {
    if (type.shape.size() > 1 && type.shape[0] == kBatch && type.shape[1].name())
      dimensions_[*type.shape[1].name()].push_back(name);
  }
}

Bindings VaryingLengths::to_fit(const TensorMap& rows, Fit fit) const {
  const auto is_fed = [&](const auto& dimension) { return rows.contains(features::lengths_tensor(dimension.first)); };
  // Each combination of lengths needs a plan.
  const int64_t steps_for_one = fit == Fit::Close ? 8 : 4;
  const int64_t steps_per_doubling = std::ranges::count_if(dimensions_, is_fed) <= 1 ? steps_for_one : 2;
  Bindings lengths;
  for (const auto& [dimension, inputs] : dimensions_) {
    int64_t length = kMiddlingLength;
    if (const auto own = rows.find(features::lengths_tensor(dimension)); own != rows.end() && own->second.rows() > 0) {
      length = rounded_length(std::ranges::max(own->second.values<int32_t>()), steps_per_doubling);
    }
    for (const std::string& input : inputs) {
      if (rows.contains(input)) length = std::min(length, rows.at(input).shape().at(1));
    }
    lengths.emplace(dimension, length);
  }
  return lengths;
}

TensorMap VaryingLengths::trimmed(TensorMap rows, const Bindings& lengths) const {
  for (const auto& [dimension, inputs] : dimensions_) {
    for (const std::string& input : inputs) {
      if (rows.contains(input)) rows[input] = first_of_each_row(rows[input], *lengths.at(dimension).fixed());
    }
  }
  return rows;
}

std::vector<int64_t> VaryingLengths::longest_first(const TensorMap& rows) const {
  std::vector<int64_t> totals(rows.begin()->second.rows());
  for (const auto& [dimension, inputs] : dimensions_) {
    const auto own = rows.find(features::lengths_tensor(dimension));
    if (own != rows.end()) std::ranges::transform(totals, own->second.values<int32_t>(), totals.begin(), std::plus());
  }
  std::vector<int64_t> order(totals.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t row) { return totals[row]; });
  return order;
}

TensorMap take_rows(const TensorMap& tensors, std::span<const int64_t> rows) {
  TensorMap taken;
  for (const auto& [name, from] : tensors) {
    Extents shape = from.shape();
    shape.at(0) = std::ssize(rows);
    auto into = (taken[name] = Tensor(from.dtype(), shape)).bytes().begin();
    for (const int64_t row : rows) into = std::ranges::copy(from.slice_rows(row, 1).bytes(), into).out;
  }
  return taken;
}

void put_rows(const Tensor& from, const Tensor& into, std::span<const int64_t> rows) {
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    std::ranges::copy(from.slice_rows(i, 1).bytes(), into.slice_rows(rows[i], 1).bytes().begin());
  }
}

}  // namespace bivy::models
