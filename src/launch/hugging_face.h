#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace bivy::launch {

/// Before a folder of transformers, or a name on the Hub.
inline constexpr std::string_view kHuggingFace = "hf:";

/// For such a model, the file in the user's cache that holds it. Python imports it the first time, and again whenever
/// its folder has changed. Any other path is given back.
std::string imported_model(const std::string& model, const std::function<void(std::string_view)>& note);

}  // namespace bivy::launch
