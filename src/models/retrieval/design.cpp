#include "models/retrieval/design.h"

#include <nlohmann/json.hpp>

#include <bit>

#include "base/nesting.h"
#include "models/retrieval/ragged.h"
#include "models/retrieval/towers.h"

namespace bivy::models::retrieval {
namespace {

/// Calls `visit(key, field)` for each field that JSON holds as it is.
void each_plain_field(auto& design, const auto& visit) {
  visit("user", design.user.name);
  visit("user_type", design.user.type);
  visit("item", design.item.name);
  visit("item_type", design.item.type);
  visit("time", design.time);
  visit("dim", design.dim);
  visit("history", design.history);
  visit("dropout", design.dropout);
  visit("corrects_sampling", design.corrects_sampling);
  visit("is_indexed", design.is_indexed);
  visit("evict_after", design.evict_after);
  visit("items", design.items);
  visit("users", design.users);
  visit("pairs", design.pairs);
  visit("shards", design.shards);
  visit("snapshot", design.snapshot);
  visit("base", design.base);
  visit("whole", design.whole);
  visit("increments", design.increments);
  visit("stored_pairs", design.stored_pairs);
}

}  // namespace

Design Design::of(const Model& model, std::string_view path) {
  if (model.kind != kKindName) {
    throw InputError("the model of {} has no users and items. Train one with --model retrieval.", path);
  }
  return parse(model.design);
}

Design Design::parse(std::string_view text) try {
  check_json_nesting(text);
  const Json json = Json::parse(text);
  Design design{.user_side = SideColumns::from_json(json.at("user_side")),
                .item_side = SideColumns::from_json(json.at("item_side"))};
  each_plain_field(design, [&](const char* key, auto& field) { json.at(key).get_to(field); });
  if (design.shards > kSlots || !std::has_single_bit(static_cast<uint64_t>(design.shards)) || design.shards < 1 ||
      design.history < 1 || design.dim < 1) {
    refuse_damaged("design");
  }
  return design;
} catch (const Json::exception&) {
  refuse_damaged("design");
}

std::string Design::to_string() const {
  Json json = {{"user_side", user_side.to_json()}, {"item_side", item_side.to_json()}};
  each_plain_field(*this, [&](const char* key, const auto& field) { json[key] = field; });
  return json.dump();
}

Model Design::model(const Header& header) const {
  Model made{.graph = towers(*this), .header = header};
  made.kind = kKindName;
  made.design = to_string();
  for (const std::string& table : keyed::tables_in(made.graph)) made.key_policies[table].evict_after = evict_after;
  // So that a stream's later stretches are read for the same columns.
  for (const auto& [column, input] : {std::pair(user.name, "user"), {item.name, "item"}, {time, "time"}}) {
    if (!column.empty()) made.preprocessing.raw.push_back({.column = column, .input = input, .dtype = DType::Int64});
  }
  return made;
}

std::vector<std::string> Design::files() const {
  std::vector<std::string> all = whole;
  all.insert(all.end(), increments.begin(), increments.end());
  return all;
}

}  // namespace bivy::models::retrieval
