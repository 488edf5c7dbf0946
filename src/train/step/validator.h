#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "data/loader/loader.h"
#include "models/forward.h"
#include "train/kind/scorer.h"
#include "train/step/state_store.h"

namespace bivy::train {

/// Scores the weights on the validation rows, which the workers divide among themselves.
class Validator {
 public:
  /// `model` has the store's graph, and `cache` is the folder of the rows. The references must outlive it.
  Validator(const models::Model& model, StateStore& store, data::Cache rows, Backend& backend, net::Group& group,
            const std::string& cache = "");

  /// Every worker calls this, and all get the same result. `check_in` is called after each batch, and may throw.
  models::Metrics run(const std::function<void()>& check_in);

 private:
  std::unique_ptr<Scorer> scorer_;
  StateStore& store_;
  net::Group& group_;
  TensorMap weights_;
  /// For each of the scorer's lists of outputs.
  std::deque<models::Forward> forwards_;
  std::vector<StateStore::MakeFeeds> feeds_for_;
  std::optional<data::Loader> loader_;
};

}  // namespace bivy::train
