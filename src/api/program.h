#pragma once

#include <string>
#include <vector>

namespace bivy::api {

/// Runs the `bivy` program that was installed with this library. Passes what it prints on to standard error, but for
/// a line of JSON, which is returned, and a complaint, which is thrown.
std::string run_program(std::vector<std::string> arguments);

}  // namespace bivy::api
