#include "models/retrieval/catalogue.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/text.h"

namespace bivy::models::retrieval {
namespace {

constexpr int64_t kMostItems = 1'000'000'000;
/// Popularity remembers about this many events for each item.
constexpr double kEventsRemembered = 20;
constexpr double kSmoothing = 0.5;

double total_of(const std::vector<float>& counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

}  // namespace

Catalogue::Catalogue(const TensorSources& tensors, int64_t side_width)
    : side_width_(side_width),
      ids_(tensors, "ids"),
      side_(read_array<float>(tensors, "side")),
      popularity_(read_array<float>(tensors, "popularity")),
      latest_{read_array<float>(tensors, "trained"), read_array<float>(tensors, "held_out")} {
  for (int32_t item = 0; item < size(); ++item) numbers_.emplace(id(item)).first = item;
  if (numbers_.size() != size() || std::ssize(side_) != size() * side_width || std::ssize(popularity_) != size() ||
      std::ssize(latest_.trained) != size() || std::ssize(latest_.held_out) != size()) {
    refuse_damaged("list of items");
  }
}

TensorMap Catalogue::to_tensors() const {
  TensorMap tensors = {{"side", tensor_of(side_)},
                       {"popularity", tensor_of(popularity_)},
                       {"trained", tensor_of(latest_.trained)},
                       {"held_out", tensor_of(latest_.held_out)}};
  ids_.write(tensors, "ids");
  return tensors;
}

std::optional<int32_t> Catalogue::find(std::string_view id) const {
  const int32_t* const number = numbers_.find(id);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

int32_t Catalogue::add(std::string_view id) {
  const auto [number, is_new] = numbers_.emplace(id);
  if (!is_new) return number;
  if (size() == kMostItems) throw InputError("there are more than {}. Leave some out.", counted(kMostItems, "item"));
  number = static_cast<int32_t>(size());
  ids_.push_back(id);
  side_.resize(size() * side_width_);
  for (std::vector<float>* counts : {&popularity_, &latest_.trained, &latest_.held_out}) counts->push_back(0);
  return number;
}

void Catalogue::describe(int32_t item, std::span<const float> side) {
  std::ranges::copy(side, side_.begin() + (item * side_width_));
}

Tensor Catalogue::side_of(const Tensor& items) const {
  Extents shape = items.shape();
  shape.push_back(side_width_);
  Tensor rows(DType::Float32, shape);
  auto next = rows.values<float>().begin();
  for (const int32_t item : items.values<int32_t>()) {
    if (item >= 0) std::copy_n(side_.begin() + (item * side_width_), side_width_, next);
    next += side_width_;
  }
  return rows;
}

void Catalogue::count(Tally tally) {
  latest_ = std::move(tally);
  const double remembered = kEventsRemembered * static_cast<double>(size());
  const double kept = remembered / (remembered + total_of(latest_.trained) + total_of(latest_.held_out));
  for (int64_t item = 0; item < size(); ++item) {
    float& popularity = popularity_[item];
    // Never down to 0, which would make it a new item again.
    if (popularity > 0) popularity = std::max(static_cast<float>(popularity * kept), std::numeric_limits<float>::min());
    popularity += latest_.trained[item] + latest_.held_out[item];
  }
}

std::vector<float> Catalogue::log_popularity(bool with_held_out) const {
  std::vector<float> logs = popularity_;
  if (!with_held_out) std::ranges::transform(logs, latest_.held_out, logs.begin(), std::minus());
  const auto had = std::ranges::count_if(popularity_, [](float count) { return count > 0; });
  const double mean = total_of(logs) / static_cast<double>(std::max<int64_t>(had, 1));
  for (int64_t item = 0; item < size(); ++item) {
    const bool is_new = logs[item] <= 0 && side_width_ > 0 && side_[item * side_width_] > 0;
    logs[item] =
        is_new ? 0 : static_cast<float>(std::log((std::max(logs[item], 0.F) + kSmoothing) / (mean + kSmoothing)));
  }
  return logs;
}

}  // namespace bivy::models::retrieval
