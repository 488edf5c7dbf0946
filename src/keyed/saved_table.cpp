#include "keyed/saved_table.h"

#include <algorithm>

#include "keyed/segment.h"

namespace bivy::keyed {
namespace {

/// Its position among rising `keys`. They are spread evenly, so a few guesses come close, and few pages are touched.
std::optional<int64_t> position_among(std::span<const int64_t> keys, int64_t key) {
  if (keys.empty() || key < keys.front() || key > keys.back()) return std::nullopt;
  const int64_t last = std::ssize(keys) - 1;
  const auto distance = [](int64_t from, int64_t to) { return static_cast<double>(to) - static_cast<double>(from); };
  const double density = static_cast<double>(last) / std::max(distance(keys.front(), keys.back()), 1.0);
  int64_t guess = 0;
  for (int round = 0; round < 3; ++round) {
    const double next = static_cast<double>(guess) + (distance(keys[guess], key) * density);
    guess = static_cast<int64_t>(std::clamp(next, 0.0, static_cast<double>(last)));
  }
  int64_t low = guess;
  int64_t high = guess;
  for (int64_t stride = 4; keys[low] > key; stride *= 2) low = std::max<int64_t>(low - stride, 0);
  for (int64_t stride = 4; keys[high] < key; stride *= 2) high = std::min(high + stride, last);
  const auto found = std::lower_bound(keys.begin() + low, keys.begin() + high, key);
  return *found == key ? std::optional(found - keys.begin()) : std::nullopt;
}

}  // namespace

SavedTable::SavedTable(const TensorMap& weights, const std::string& name, int64_t width) : width_(width) {
  for (auto entry = weights.lower_bound(name); entry != weights.end() && entry->first.starts_with(name); ++entry) {
    const std::optional<PartName> part = PartName::parse(entry->first);
    if (!part || part->table != name || part->part != kKeys) continue;
    Segment segment{part->buckets, held_.emplace_back(entry->second).values<int64_t>()};
    if (!segment.keys.empty()) {
      segment.rows = held_.emplace_back(weights.at(beside(entry->first, kRows))).values<float>().data();
    }
    if (const auto removed = weights.find(beside(entry->first, kRemoved)); removed != weights.end()) {
      segment.removed = held_.emplace_back(removed->second).values<int64_t>();
    }
    segments_.push_back(segment);
  }
  std::ranges::reverse(segments_);
}

const float* SavedTable::find(int64_t key) const {
  const int64_t bucket = bucket_of(key);
  for (const Segment& segment : segments_) {
    if (bucket < segment.buckets.begin || bucket >= segment.buckets.end) continue;
    if (const auto position = position_among(segment.keys, key)) return segment.rows + (*position * width_);
    if (position_among(segment.removed, key)) break;
  }
  return nullptr;
}

void SavedTable::for_each(const std::function<void(int64_t, const float*)>& visit) const {
  for (const Segment& segment : segments_) {
    for (const float* row = segment.rows; const int64_t key : segment.keys) {
      if (find(key) == row) visit(key, row);
      row += width_;
    }
  }
}

bool segments_fit(const TensorSources& weights, const std::string& name, int64_t width) {
  return std::ranges::all_of(weights, [&](const auto& entry) {
    const auto& [tensor, source] = entry;
    const std::optional<PartName> part = PartName::parse(tensor);
    if (!part || part->table != name) return true;
    if (part->is_best || !is_for_model(part->part) || !weights.contains(beside(tensor, kKeys))) return false;
    if (part->part == kRows) {
      return source.dtype == DType::Float32 && source.shape == Extents{weights.at(beside(tensor, kKeys)).rows(), width};
    }
    const bool lacks_rows = part->part == kKeys && source.rows() > 0 && !weights.contains(beside(tensor, kRows));
    return source.dtype == DType::Int64 && source.shape.size() == 1 && !lacks_rows;
  });
}

}  // namespace bivy::keyed
