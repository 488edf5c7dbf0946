#include "train/step/server_store.h"

#include <memory>

#include "params/lookups.h"

namespace bivy::train {

void ServerStore::restore(const Start& start) {
  Start own = start;
  std::erase_if(own.tensors, [this](const auto& tensor) { return served_.layout.serves(tensor.first); });
  StateStore::restore(own);
}

// Servers that have outlived a group may be further on than any worker that is left, until another step is taken.
bool ServerStore::starts_at_rest(const Train& order) const {
  return served_.pacing == params::Pacing::Mode::Lockstep && order.source < 0;
}

void ServerStore::refresh(TensorMap& weights) {
  for (const auto& [name, tensor] : served_.client.pull(step(), {}, /*with_whole=*/true, params::Reading::Saved)) {
    weights[name] = tensor;
  }
}

StateStore::MakeFeeds ServerStore::feeds_for(const std::vector<std::string>& outputs) {
  auto lookups = std::make_shared<params::Lookups>(served_.layout, served_.cut, outputs, context().backend);
  return [this, lookups](const TensorMap& rows) -> const TensorMap& {
    return lookups->feeds(
        rows, served_.client.pull(step(), lookups->find_ids(rows), /*with_whole=*/false, params::Reading::Saved));
  };
}

// The servers come first. If one is lost meanwhile, the replica must be as it was.
void ServerStore::keep_best() {
  served_.client.keep_best(step());
  StateStore::keep_best();
}

TensorSources ServerStore::kept_weights() {
  TensorSources all = StateStore::kept_weights();
  all.merge(served_.client.weights(step(), context().keeps_best ? params::Reading::Best : params::Reading::Saved));
  return all;
}

}  // namespace bivy::train
