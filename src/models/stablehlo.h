#pragma once

#include <string>

#include "models/model.h"

namespace bivy::models {

/// The text of a module whose `main` gives the model's results for `rows` encoded rows. It holds the weights.
std::string stablehlo_of(TrainedModel trained, int64_t rows);

}  // namespace bivy::models
