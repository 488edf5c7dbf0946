#include "models/retrieval/snapshot.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <utility>

namespace bivy::models::retrieval {
namespace {

constexpr std::string_view kPartsPrefix = "retrieval/";

std::string prefix_of(std::string_view part) { return fmt::format("{}{}/", kPartsPrefix, part); }

/// Both are in the order of their ids. A user who is in both is taken from `newer`.
std::vector<Users::User> laid_over(const std::vector<Users::User>& newer, const Users& older) {
  std::vector<Users::User> old(older.size());
  for (int64_t i = 0; i < older.size(); ++i) old[i] = older[i];
  std::vector<Users::User> all;
  std::ranges::set_union(newer, old, std::back_inserter(all), id_less, &Users::User::id, &Users::User::id);
  return all;
}

}  // namespace

std::string users_part(int64_t shard) { return fmt::format("users-{}", shard); }

std::string in_increment(size_t increment, std::string_view part) {
  return fmt::format("increment-{}/{}", increment, part);
}

TensorSources part_of(const TensorSources& weights, std::string_view part) {
  const std::string prefix = prefix_of(part);
  TensorSources own;
  for (auto next = weights.lower_bound(prefix); next != weights.end() && next->first.starts_with(prefix); ++next) {
    own.emplace(next->first.substr(prefix.size()), next->second);
  }
  return own;
}

TensorMap as_part(std::string_view part, const TensorMap& tensors) {
  TensorMap named;
  for (const auto& [name, tensor] : tensors) named[prefix_of(part) + name] = tensor;
  return named;
}

TensorSources towers_among(TensorSources weights) {
  std::erase_if(weights, [](const auto& tensor) { return tensor.first.starts_with(kPartsPrefix); });
  return weights;
}

Snapshot::Snapshot(Design design, TensorSources tensors, OpenShard open_shard)
    : design_(std::move(design)), tensors_(std::move(tensors)), open_shard_(std::move(open_shard)) {}

Catalogue Snapshot::catalogue() const {
  Catalogue items(part_of(tensors_, kItemsPart), design_.item_side.width());
  for (size_t i = 0; i < design_.increments.size(); ++i) items.apply(part_of(tensors_, in_increment(i, kItemsPart)));
  if (items.size() != design_.items) refuse_damaged("list of items");
  return items;
}

Users Snapshot::users(int64_t shard) const {
  const std::string part = users_part(shard);
  Users whole(open_shard_ ? part_of(open_shard_(shard), part) : part_of(tensors_, part), design_);
  if (design_.increments.empty()) return whole;
  std::deque<Users> increments;
  std::vector<Users::User> changed;
  for (size_t i = design_.increments.size(); i-- > 0;) {
    changed = laid_over(changed, increments.emplace_back(part_of(tensors_, in_increment(i, part)), design_));
  }
  Users all(design_);
  for (const Users::User& user : laid_over(changed, whole)) all.push_back(user);
  return all;
}

}  // namespace bivy::models::retrieval
