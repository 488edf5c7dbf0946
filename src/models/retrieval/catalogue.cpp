#include "models/retrieval/catalogue.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "features/kinds/keyed.h"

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
      idle_steps_(read_array<int64_t>(tensors, "idle_steps")),
      latest_{read_array<float>(tensors, "trained"), read_array<float>(tensors, "held_out")} {
  for (int32_t item = 0; item < size(); ++item) {
    numbers_.emplace(id(item)).first = item;
    keys_.push_back(features::key_of(id(item)));
  }
  if (numbers_.size() != size() || std::ssize(side_) != size() * side_width || std::ssize(popularity_) != size() ||
      std::ssize(idle_steps_) != size() || std::ssize(latest_.trained) != size() ||
      std::ssize(latest_.held_out) != size()) {
    refuse_damaged("list of items");
  }
}

TensorMap Catalogue::to_tensors() const {
  TensorMap tensors = {{"side", tensor_of(side_)},
                       {"popularity", tensor_of(popularity_)},
                       {"idle_steps", tensor_of(idle_steps_)},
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
  keys_.push_back(features::key_of(id));
  idle_steps_.push_back(0);
  side_.resize(size() * side_width_);
  for (std::vector<float>* counts : {&popularity_, &latest_.trained, &latest_.held_out}) counts->push_back(0);
  return number;
}

TensorMap Catalogue::ids_from(int64_t first) const {
  Ragged<char> later;
  for (int64_t item = first; item < size(); ++item) later.push_back(id(item));
  TensorMap tensors;
  later.write(tensors, "ids");
  return tensors;
}

void Catalogue::add_ids(const TensorSources& tensors) {
  const Ragged<char> ids(tensors, "ids");
  for (int64_t i = 0; i < ids.size(); ++i) add(ids.text(i));
}

Tensor Catalogue::keys_of(const Tensor& items) const {
  Tensor keys(DType::Int64, items.shape());
  std::ranges::transform(items.values<int32_t>(), keys.values<int64_t>().begin(),
                         [&](int32_t item) { return item < 0 ? keyed::kNoKey : keys_[item]; });
  return keys;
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

void Catalogue::pass(int64_t steps) {
  for (int64_t item = 0; item < size(); ++item) {
    const bool is_idle = has_been_had(item) && latest_.trained[item] + latest_.held_out[item] == 0;
    idle_steps_[item] = is_idle ? idle_steps_[item] + steps : 0;
  }
}

// The users' lists must then be written anew, so it is not done at every stretch.
std::vector<int32_t> Catalogue::forget_idle(int64_t steps) {
  if (steps == 0 || size() == 0 || std::ranges::max(idle_steps_) < steps + (steps / 4)) return {};
  Catalogue kept(side_width_);
  std::vector<int32_t> numbers(size(), -1);
  for (int64_t item = 0; item < size(); ++item) {
    if (idle_steps_[item] >= steps) continue;
    const int32_t number = numbers[item] = kept.add(id(item));
    kept.describe(number, side(item));
    kept.popularity_[number] = popularity_[item];
    kept.idle_steps_[number] = idle_steps_[item];
  }
  *this = std::move(kept);
  return numbers;
}

TensorMap Catalogue::increment(int64_t earlier_size, int64_t steps) const {
  std::vector<int32_t> items;
  Tally some;
  for (int32_t item = 0; item < size(); ++item) {
    if (latest_.trained[item] + latest_.held_out[item] == 0) continue;
    items.push_back(item);
    some.trained.push_back(latest_.trained[item]);
    some.held_out.push_back(latest_.held_out[item]);
  }
  TensorMap tensors = ids_from(earlier_size);
  tensors.insert({{"steps", tensor_of(std::vector{steps})},
                  {"counted", tensor_of(items)},
                  {"trained", tensor_of(some.trained)},
                  {"held_out", tensor_of(some.held_out)}});
  return tensors;
}

void Catalogue::apply(const TensorSources& increment) {
  for (const int64_t steps : read_array<int64_t>(increment, "steps")) pass(steps);
  add_ids(increment);
  const std::vector<int32_t> items = read_array<int32_t>(increment, "counted");
  const Tally some{read_array<float>(increment, "trained"), read_array<float>(increment, "held_out")};
  if (some.trained.size() != items.size() || some.held_out.size() != items.size()) refuse_damaged("list of items");
  Tally all{std::vector<float>(size()), std::vector<float>(size())};
  for (size_t i = 0; const int32_t item : items) {
    if (item < 0 || item >= size()) refuse_damaged("list of items");
    all.trained[item] = some.trained[i];
    all.held_out[item] = some.held_out[i++];
  }
  count(std::move(all));
}

}  // namespace bivy::models::retrieval
