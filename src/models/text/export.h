#pragma once

#include <string>

#include "models/model.h"

namespace bivy::models::text {

/// Writes a folder that transformers loads, and sentence-transformers too if the model embeds. Gives the class to load
/// it with. It replaces an earlier export, and refuses a folder that holds anything else.
std::string export_to_transformers(const TrainedModel& trained, const std::string& folder);

}  // namespace bivy::models::text
