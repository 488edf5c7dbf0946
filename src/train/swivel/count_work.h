#pragma once

#include <functional>

#include "data/table.h"
#include "train/job/job.h"
#include "train/messages.h"

namespace bivy::train {

/// A worker's part in one phase of counting. `table` and `cache` have the paths by which it reaches them.
Work count_work(const Job& job, const Count& count, data::Table table, const std::string& cache);

}  // namespace bivy::train
