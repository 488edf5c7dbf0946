#pragma once

#include <memory>
#include <string_view>

#include "serve/servable.h"

namespace bivy::train {

/// Recommends items to a user. As its prediction, it gives a user's vector.
std::unique_ptr<serve::Servable> serve_recommendations(const models::StoredModel& stored, std::string_view path);

}  // namespace bivy::train
