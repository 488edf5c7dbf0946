#include "train/validator.h"

#include "net/communicator.h"

namespace bivy::train {

Validator::Validator(const models::Model& model, TensorMap weights, data::Cache rows, Backend& backend,
                     net::Communicator& group)
    : model_(model),
      group_(group),
      weights_(std::move(weights)),
      forward_(model.graph, models::Score(model).outputs(), weights_, backend),
      loader_(std::move(rows), {.batch = forward_.rows_at_once() * group.size(), .shuffle = false}, group.rank(),
              group.size()) {}

models::Metrics Validator::run(const std::function<void()>& check_in) {
  models::Score own(model_);
  for (int64_t step = 0; step < loader_.steps_per_epoch(); ++step) {
    const TensorMap& rows = loader_.next().rows;
    if (const int64_t count = rows.begin()->second.rows(); count > 0) own.add(forward_.run(rows, count), rows);
    check_in();
  }
  models::Score all(model_);
  for (const std::string& part : group_.all_gather(own.to_bytes())) all.merge(part);
  return all.metrics();
}

}  // namespace bivy::train
