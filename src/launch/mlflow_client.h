#pragma once

#include <string>

// MLflow's own client does the logging, in the user's Python.
namespace bivy::launch {

/// Refuses a Python that lacks Bivy or MLflow, so that a job need not end before that is known.
void check_mlflow();
/// Gives a line for the user.
std::string log_to_mlflow(const std::string& run);

}  // namespace bivy::launch
