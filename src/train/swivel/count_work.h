#pragma once

#include <functional>

#include "data/table.h"
#include "train/job/job.h"
#include "train/messages.h"

namespace bivy::train {

/// Does one piece. Safe to call from many threads. `check_in` may throw to give up.
using Work = std::function<PieceResult(size_t piece, const std::function<void()>& check_in)>;

/// A worker's part in one phase of counting. `table` and `cache` have the paths by which it reaches them.
Work count_work(const Job& job, const Count& count, data::Table table, const std::string& cache);

}  // namespace bivy::train
