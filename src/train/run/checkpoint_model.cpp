#include "train/run/checkpoint_model.h"

#include <charconv>
#include <optional>

#include "base/text.h"
#include "data/storage/storage.h"
#include "keyed/segment.h"
#include "nn/optimizer.h"
#include "train/run/checkpoints.h"
#include "train/run/run_state.h"

namespace bivy::train {
namespace {

struct CheckpointPlace {
  std::string folder;
  int64_t step = 0;
};

std::optional<CheckpointPlace> checkpoint_at(std::string_view path) {
  constexpr std::string_view kName = "/step-";
  std::string whole = data::absolute_path(path);
  whole.resize(whole.find_last_not_of('/') + 1);
  const size_t slash = whole.rfind(kName);
  if (slash == std::string::npos) return std::nullopt;
  CheckpointPlace place{whole.substr(0, slash)};
  const char* const end = whole.data() + whole.size();
  const auto [rest, error] = std::from_chars(whole.data() + slash + kName.size(), end, place.step);
  if (error != std::errc() || rest != end || !data::exists(data::join_path(whole, "manifest.json")))
    return std::nullopt;
  return place;
}

}  // namespace

bool is_checkpoint(std::string_view path) { return checkpoint_at(path).has_value(); }

models::StoredModel open_model_or_checkpoint(std::string_view path) {
  const std::optional<CheckpointPlace> place = checkpoint_at(path);
  if (!place) return models::open_model(path);
  const Checkpoint checkpoint = Checkpoints(place->folder).open(place->step);
  models::StoredModel stored{model_of(state_from(*checkpoint.state).plan)};
  for (const auto& [name, variable] : stored.model.graph.variables()) {
    if (variable.role == Variable::Role::State) continue;
    if (keyed::is_keyed(variable)) {
      stored.weights.emplace(name, Tensor(variable.dtype, variable.shape));
      continue;
    }
    auto found = checkpoint.tensors.find(optim::average_of(name));
    if (found == checkpoint.tensors.end()) found = checkpoint.tensors.find(name);
    if (found == checkpoint.tensors.end()) {
      throw InputError("{} does not hold the weight {}, so it is no model. Give the run folder.", path, quote(name));
    }
    stored.weights.emplace(name, found->second);
  }
  for (const auto& [name, source] : checkpoint.tensors) {
    const std::optional<keyed::PartName> part = keyed::PartName::parse(name);
    if (part && !part->is_best && keyed::is_for_model(part->part)) stored.weights.emplace(name, source);
  }
  return stored;
}

models::TrainedModel load_model_or_checkpoint(std::string_view path) {
  if (!is_checkpoint(path)) return models::load_model(path);
  const models::StoredModel stored = open_model_or_checkpoint(path);
  return {stored.model, models::weights_of(stored)};
}

}  // namespace bivy::train
