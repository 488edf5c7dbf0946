#include "models/retrieval/users.h"

#include <absl/container/flat_hash_set.h>

#include <ranges>

namespace bivy::models::retrieval {

Users::Users(const TensorSources& tensors, const Design& design)
    : side_width_(design.user_side.width()),
      ids_(tensors, "ids"),
      had_(tensors, "had"),
      side_(read_array<float>(tensors, "side")) {
  const auto is_item = [&](int32_t item) { return item >= 0 && item < design.items; };
  if (had_.size() != size() || std::ssize(side_) != size() * side_width_ ||
      !std::ranges::all_of(had_.values(), is_item)) {
    refuse_damaged("list of users");
  }
}

TensorMap Users::to_tensors() const {
  TensorMap tensors = {{"side", tensor_of(side_)}};
  ids_.write(tensors, "ids");
  had_.write(tensors, "had");
  return tensors;
}

Users::User Users::operator[](int64_t i) const {
  return {ids_.text(i), had_[i], std::span(side_).subspan(i * side_width_, side_width_)};
}

void Users::push_back(const User& user) {
  ids_.push_back(user.id);
  had_.push_back(user.had);
  side_.insert(side_.end(), user.side.begin(), user.side.end());
  side_.resize(size() * side_width_);
}

Users Users::slice(Range range) const {
  Users some(side_width_);
  for (int64_t i = range.begin; i < range.end; ++i) some.push_back((*this)[i]);
  return some;
}

std::optional<Users::User> Users::find(std::string_view id) const {
  const auto all = std::views::iota(int64_t{0}, size());
  const auto found = std::ranges::lower_bound(all, id, id_less, [&](int64_t i) { return ids_.text(i); });
  return found != all.end() && ids_.text(*found) == id ? std::optional((*this)[*found]) : std::nullopt;
}

std::vector<int32_t> without_repeats(std::span<const int32_t> items) {
  absl::flat_hash_set<int32_t> met;
  std::vector<int32_t> kept;
  for (const int32_t item : std::views::reverse(items)) {
    if (met.insert(item).second) kept.push_back(item);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace bivy::models::retrieval
