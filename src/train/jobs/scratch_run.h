#pragma once

#include <functional>
#include <string>

namespace bivy::train {

/// Calls `use` with a new folder to stand as a run's, beside `out` unless that is empty. The folder then goes, unless
/// `use` fails with an error that names its logs.
void in_scratch_run(const std::string& out, const std::function<void(const std::string&)>& use);

}  // namespace bivy::train
