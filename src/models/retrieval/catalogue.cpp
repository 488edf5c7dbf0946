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

std::vector<float> read_counts(const TensorSources& tensors, const char* name, int64_t size) {
  std::vector<float> counts = read_array<float>(tensors, name);
  if (std::ssize(counts) != size) refuse_damaged("list of items");
  return counts;
}

}  // namespace

Catalogue::Catalogue(const TensorSources& tensors, int64_t side_width)
    : side_width_(side_width),
      ids_(tensors, "ids"),
      side_(read_array<float>(tensors, "side")),
      popularity_(read_counts(tensors, "popularity", size())),
      holders_(read_counts(tensors, "holders", size())),
      missed_(read_counts(tensors, "missed", size())),
      idle_steps_(read_array<int64_t>(tensors, "idle_steps")) {
  for (const auto& [name, part] : kTallyParts) latest_.*part = read_counts(tensors, name, size());
  for (int32_t item = 0; item < size(); ++item) {
    numbers_.emplace(id(item)).first = item;
    keys_.push_back(features::key_of(id(item)));
  }
  if (numbers_.size() != size() || std::ssize(side_) != size() * side_width || std::ssize(idle_steps_) != size()) {
    refuse_damaged("list of items");
  }
}

TensorMap Catalogue::to_tensors() const {
  TensorMap tensors = {{"side", tensor_of(side_)},
                       {"popularity", tensor_of(popularity_)},
                       {"holders", tensor_of(holders_)},
                       {"missed", tensor_of(missed_)},
                       {"idle_steps", tensor_of(idle_steps_)}};
  for (const auto& [name, part] : kTallyParts) tensors[name] = tensor_of(latest_.*part);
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
  for (std::vector<float>* counts : {&popularity_, &holders_, &missed_}) counts->push_back(0);
  for (const auto& [name, part] : kTallyParts) (latest_.*part).push_back(0);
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

double Catalogue::kept_after(double events) const {
  const double remembered = kEventsRemembered * static_cast<double>(size());
  return remembered / (remembered + events);
}

double Catalogue::popularity() const { return total_of(popularity_); }

void Catalogue::count(Tally tally) {
  latest_ = std::move(tally);
  const double events = total_of(latest_.trained) + total_of(latest_.held_out);
  const double kept = kept_after(events);
  const double more = events / std::max(popularity(), 1.0);
  for (int64_t item = 0; item < size(); ++item) {
    const float times = latest_.trained[item] + latest_.held_out[item];
    missed_[item] = times > 0 ? 0 : static_cast<float>(missed_events(item, more));
    float& popularity = popularity_[item];
    // Never down to 0, which would make it a new item again.
    if (popularity > 0) popularity = std::max(static_cast<float>(popularity * kept), std::numeric_limits<float>::min());
    popularity += times;
    holders_[item] += latest_.first_had[item];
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
    kept.holders_[number] = holders_[item];
    kept.missed_[number] = missed_[item];
    kept.idle_steps_[number] = idle_steps_[item];
  }
  *this = std::move(kept);
  return numbers;
}

TensorMap Catalogue::increment(int64_t earlier_size, int64_t steps) const {
  std::vector<int32_t> items;
  for (int32_t item = 0; item < size(); ++item) {
    if (latest_.trained[item] + latest_.held_out[item] + latest_.replayed[item] > 0) items.push_back(item);
  }
  TensorMap tensors = ids_from(earlier_size);
  tensors.insert({{"steps", tensor_of(std::vector{steps})}, {"counted", tensor_of(items)}});
  for (const auto& [name, part] : kTallyParts) {
    std::vector<float> some(items.size());
    std::ranges::transform(items, some.begin(), [&all = latest_.*part](int32_t item) { return all[item]; });
    tensors[name] = tensor_of(some);
  }
  return tensors;
}

void Catalogue::apply(const TensorSources& increment) {
  for (const int64_t steps : read_array<int64_t>(increment, "steps")) pass(steps);
  add_ids(increment);
  const std::vector<int32_t> items = read_array<int32_t>(increment, "counted");
  if (std::ranges::any_of(items, [this](int32_t item) { return item < 0 || item >= size(); })) {
    refuse_damaged("list of items");
  }
  Tally tally;
  for (const auto& [name, part] : kTallyParts) {
    const std::vector<float> some = read_counts(increment, name, std::ssize(items));
    (tally.*part).resize(size());
    for (size_t i = 0; i < items.size(); ++i) (tally.*part)[items[i]] = some[i];
  }
  count(std::move(tally));
}

}  // namespace bivy::models::retrieval
