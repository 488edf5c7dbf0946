#include "train/step/validator.h"

#include <utility>

#include "train/kind/model_kind.h"

namespace bivy::train {

Validator::Validator(const models::Model& model, StateStore& store, data::Cache rows, Backend& backend,
                     net::Group& group, const std::string& cache)
    : scorer_(kind_of(model).scorer(model, cache)), store_(store), group_(group), weights_(store.own_weights()) {
  for (const Scorer::Outputs& outputs : scorer_->outputs()) {
    forwards_.emplace_back(model.graph, outputs, weights_, backend);
    feeds_for_.push_back(store.feeds_for(outputs));
  }
  const data::OrderSettings order{.batch = forwards_.at(0).rows_at_once() * group.size(), .shuffle = false};
  loader_.emplace(std::move(rows), order, group.rank(), group.partition());
}

models::Metrics Validator::run(const std::function<void()>& check_in) {
  store_.refresh(weights_);
  const Scorer::Compute compute = [&](size_t which, const TensorMap& inputs) -> const TensorMap& {
    check_in();
    models::Forward& forward = forwards_.at(which);
    // Trimmed first, since the servers are asked for a row for each id.
    const TensorMap trimmed = forward.lengths().trimmed(inputs);
    return forward.run(feeds_for_[which](trimmed), inputs.begin()->second.rows());
  };
  scorer_->begin(compute);
  for (int64_t batch = 0; batch < loader_->steps_per_epoch(); ++batch) {
    const TensorMap& rows = loader_->next().rows;
    if (rows.begin()->second.rows() > 0) scorer_->add(rows, compute);
    check_in();
  }
  return scorer_->metrics(group_.all_gather_text(scorer_->part()));
}

}  // namespace bivy::train
