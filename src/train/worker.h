#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace bivy::train {

/// Joins the coordinator at `address`, and does as it says until it is dismissed. `log` hears what the worker is doing.
/// A failure is told to the coordinator, and then thrown.
void run_worker(const std::string& address, const std::function<void(std::string_view)>& log);

}  // namespace bivy::train
