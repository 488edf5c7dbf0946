#pragma once

#include <memory>
#include <string>

#include "models/model.h"
#include "train/kind/scorer.h"

namespace bivy::train {

/// Ranks each held-out event's item among all items.
std::unique_ptr<Scorer> rank_scorer(const models::Model& model, const std::string& cache);

}  // namespace bivy::train
