#include "train/kinds/tabular/architecture.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "train/kinds/tabular/network.h"

namespace bivy::tabular {

// NOLINTBEGIN(misc-use-internal-linkage): argument-dependent lookup must find them
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Part, hidden, dim, ensemble, activation, dropout, id_dropout, has_crosses, share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Crosses, pairs, large, buckets, rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, clip, evens_bins, frequent_values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Architecture, parts, scaling, crosses, logged_labels)
// NOLINTEND(misc-use-internal-linkage)

namespace {

/// A model of format 1 does not store it, and its variables tell.
std::optional<Architecture> from_variables(const models::Model& model) {
  const auto& variables = model.graph.variables();
  if (!model.preprocessing.raw.empty() || !variables.contains("gates") || !variables.contains("net1.output.weight"))
    return std::nullopt;
  Part part{.hidden = {}, .dim = 1, .ensemble = 0};
  while (variables.contains(fmt::format("net{}.output.weight", part.ensemble + 1))) ++part.ensemble;
  for (std::string name; variables.contains(name = fmt::format("net1.hidden{}.bias", part.hidden.size() + 1));) {
    part.hidden.push_back(variables.at(name).shape[0]);
  }
  for (const char* table : {kEmbedding, "bag0.weight"}) {
    if (variables.contains(table)) part.dim = variables.at(table).shape[1];
  }
  return Architecture{.parts = {part}};
}

bool fits(const Architecture& architecture, const models::Model& model) {
  const auto ids = std::ssize(model.preprocessing.layout().ids);
  const auto is_of_ids = [&](std::span<const int32_t> slots) {
    return std::ranges::all_of(slots, [&](int32_t slot) { return slot >= 0 && slot < ids; });
  };
  const auto variables = std::ssize(model.graph.variables());
  const auto has_networks = [&](const Part& part) { return part.ensemble >= 1 && part.ensemble <= variables; };
  return !architecture.parts.empty() && std::ranges::all_of(architecture.parts, has_networks) &&
         std::ranges::all_of(architecture.crosses.pairs, is_of_ids) && is_of_ids(architecture.crosses.large);
}

}  // namespace

std::optional<Architecture> Architecture::of(const models::Model& model) {
  if (model.design.empty()) return from_variables(model);
  std::optional<Architecture> stored;
  try {
    stored = Json::parse(model.design).get<Architecture>();
  } catch (const Json::exception&) {
    stored.reset();
  }
  if (!stored || !fits(*stored, model)) throw InputError("the model's design is damaged. Copy the whole model again.");
  return stored;
}

void Architecture::build(models::Model& model) const {
  model.graph = network(model.preprocessing, *this);
  model.design = Json(*this).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Architecture::prefix_of(size_t part) const {
  return parts.size() == 1 ? "" : fmt::format("part{}.", part + 1);
}

}  // namespace bivy::tabular
