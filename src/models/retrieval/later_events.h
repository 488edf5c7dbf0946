#pragma once

#include <functional>
#include <string>

#include "models/retrieval/examples.h"
#include "models/retrieval/recommender.h"

namespace bivy::models::retrieval {

/// Ranks each item where it first comes among a user's events, as validation does, and gives a RankTally's bytes.
/// Which events count does not depend on the model, so two models' results can be compared.
/// `shards` is a power of two, and at least the model's.
std::string rank_later_events(const Recommender& model, const GroupingPlan& plan, int64_t shard, int64_t shards,
                              const std::string& cache, const std::function<void()>& check_in);

}  // namespace bivy::models::retrieval
