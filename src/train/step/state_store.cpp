#include "train/step/state_store.h"

#include <algorithm>

#include "nn/optimizer.h"

namespace bivy::train {

void StateStore::find_weights() {
  const TensorMap& variables = context_.replica.variables;
  for (const auto& [name, variable] : graph().variables()) {
    if (variable.role == Variable::Role::State || !variables.contains(name) || is_scratch(name)) continue;
    weights_[name] = optim::weight_in(variables, name);
  }
  if (!context_.keeps_best) context_.replica.best.clear();
}

void StateStore::init_moving_averages() {
  for (const auto& [name, saved] : weights_) {
    const Tensor& live = context_.replica.variables.at(name);
    if (live.bytes().data() != saved.bytes().data()) std::ranges::copy(live.bytes(), saved.bytes().begin());
  }
}

void StateStore::catch_up(const Train& order, const TensorMap& state, net::Group& group) {
  context_.replica.catch_up(order, state, weights_, group);
}

StateStore::MakeFeeds StateStore::feeds_for(const std::vector<std::string>& /*outputs*/) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the caller keeps the rows
  return [](const TensorMap& rows) -> const TensorMap& { return rows; };
}

void StateStore::keep_best() {
  context_.backend.settle();
  for (const auto& [name, weights] : weights_) context_.replica.best[name] = weights.clone();
}

TensorMap StateStore::own_tensors() {
  context_.backend.settle();
  return context_.replica.tensors();
}

TensorSources StateStore::kept_weights() {
  return sources_of(context_.replica.best.empty() ? weights_ : context_.replica.best);
}

}  // namespace bivy::train
