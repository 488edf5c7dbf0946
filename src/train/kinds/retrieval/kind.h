#pragma once

#include "train/kind/model_kind.h"

namespace bivy::train {

/// Two towers that recommend items to users, from a log of events. docs/retrieval.md describes it.
const ModelKind& retrieval_kind();

/// Its piece_work, for a process that has the trained model elsewhere than in the cache.
Work retrieval_work(const KindTask& task, const data::Table* table, const std::string& cache,
                    const std::function<models::StoredModel()>& open_model);

}  // namespace bivy::train
