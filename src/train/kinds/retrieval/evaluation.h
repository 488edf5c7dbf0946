#pragma once

#include "models/metrics.h"
#include "models/retrieval/design.h"
#include "train/kind/piece_runner.h"
#include "train/options/job.h"
#include "train/run/observer.h"

namespace bivy::train {

/// The coordinator's part in finding how well a trained model foresees a table of events. `design` is the model's,
/// which the runner's workers have.
models::Metrics evaluate_on_events(PieceRunner& runner, const Job& job, models::retrieval::Design design,
                                   const data::Table& table, const Observer& observer);

}  // namespace bivy::train
