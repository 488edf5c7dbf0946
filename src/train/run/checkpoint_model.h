#pragma once

#include <string_view>

#include "models/model.h"

namespace bivy::train {

/// Whether it is a finished one, such as run/checkpoints/step-200.
bool is_checkpoint(std::string_view path);

/// As models::open_model, and also of a checkpoint: the model with the weights that it had after that step.
models::StoredModel open_model_or_checkpoint(std::string_view path);
models::TrainedModel load_model_or_checkpoint(std::string_view path);

}  // namespace bivy::train
