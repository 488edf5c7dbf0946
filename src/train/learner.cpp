#include "train/learner.h"

namespace bivy::train {

Learner::Learner(const models::Model& model, const optim::Optimizer& optimizer, TensorMap restored, uint64_t seed,
                 Backend& backend, net::Communicator& group)
    : variables_(std::move(restored)),
      step_({model.graph.output(models::kLoss)}, {optimizer.minimize(model.graph.output(models::kLoss))},
            {backend, variables_, &group}) {
  initialize(model.graph, seed, variables_);
  for (const auto& [name, variable] : model.graph.variables()) {
    if (variable.role == Variable::Role::State) continue;
    const auto average = variables_.find(optim::average_of(name));
    weights_[name] = average == variables_.end() ? variables_.at(name) : average->second;
  }
}

double Learner::step(const data::Batch& batch) { return step_.run(batch.rows, batch.global_rows)[0].at(0); }

}  // namespace bivy::train
