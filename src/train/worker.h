#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace bivy::train {

/// Joins the coordinator at `address`, and does as it says until it is dismissed. `log` hears what the worker is doing.
/// A failure is told to the coordinator, and then thrown. `wants_stop` is asked after each step of training, and never
/// before. Once it is true, the worker asks the coordinator to stop the job.
void run_worker(const std::string& address, const std::function<void(std::string_view)>& log,
                const std::function<bool()>& wants_stop);

}  // namespace bivy::train
