#include "train/step/finite.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "params/layout.h"

namespace bivy::train {

std::optional<std::string> find_not_finite(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.dtype() != DType::Float32) continue;
    if (!std::ranges::all_of(tensor.values<float>(), [](float x) { return std::isfinite(x); })) {
      return fmt::format("{} holds NaN or infinity", quote(name));
    }
  }
  return std::nullopt;
}

TensorMap without_constants(TensorMap state, const Graph& model) {
  std::set<std::string> assigned;
  for (int id = 0; id < model.size(); ++id) {
    if (model.node(id).op == Op::Assign) assigned.insert(model.node(id).get<std::string>("variable"));
  }
  for (const auto& [name, variable] : model.variables()) {
    if (variable.role != Variable::Role::Buffer || assigned.contains(name)) continue;
    state.erase(name);
    state.erase(std::string(params::kBest) + name);
  }
  return state;
}

Divergence divergence(std::string_view symptom, int64_t step, int64_t saved_step) {
  return Divergence(
      "training diverged: {} at step {}. {} Try a lower --lr, or --set optimizer.clip_value=1.", symptom, step,
      saved_step > 0 ? fmt::format("The checkpoint of step {} is kept.", saved_step) : "No checkpoint had been saved.");
}

}  // namespace bivy::train
