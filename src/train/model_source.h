#pragma once

#include <string_view>

#include "models/model.h"
#include "train/job/job.h"

namespace bivy::train {

/// Opens a run folder, a model folder, a saved model or an ONNX file. Lengths that an ONNX file leaves open are taken
/// from the first row of the job's data.
models::TrainedModel open_model(std::string_view path, const Job& job);

}  // namespace bivy::train
