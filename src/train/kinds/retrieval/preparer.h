#pragma once

#include "train/kind/model_kind.h"

namespace bivy::train {

/// Groups a log's events by user, into rows in the cache.
std::unique_ptr<Preparer> retrieval_preparer(const Preparer::Setting& setting);

/// The same in this process, for a stream's next stretch, which `model` has not had.
EncodedStretch group_stretch(const Job& job, const RunPaths& paths, const models::Model& model,
                             const data::Table& stretch, int64_t step);

}  // namespace bivy::train
