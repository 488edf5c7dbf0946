#pragma once

#include "data/table/table.h"
#include "models/device.h"
#include "models/model.h"
#include "train/protocol/messages.h"

namespace bivy::train {

/// Predicts, transforms or evaluates one piece at a time. `table` and `cache` have the paths by which this process
/// reaches them.
Work apply_work(const Apply& order, models::TrainedModel trained, data::Table table, const std::string& cache,
                const models::Device& device);

}  // namespace bivy::train
