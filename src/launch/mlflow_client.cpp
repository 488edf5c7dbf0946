#include "launch/mlflow_client.h"

#include "base/error.h"
#include "launch/clients.h"
#include "launch/python.h"

namespace bivy::launch {

void check_mlflow() try { output_of({{users_python(), "-c", "import bivy.mlflow"}}); } catch (const Error&) {
  throw InputError(
      "--mlflow needs the packages bivy and mlflow in {}. Install them, or set BIVY_PYTHON to a Python that has them.",
      users_python());
}

std::string log_to_mlflow(const std::string& run) try {
  return last_match(output_of({{users_python(), "-m", "bivy.mlflow", "--", run}}, std::chrono::hours(1)),
                    "(Logged [^\n]*)");
} catch (const Error& error) {
  throw Error("the model is in {0}, but logging it failed: {1} To try again, run: python -m bivy.mlflow {0}", run,
              error.what());
}

}  // namespace bivy::launch
