#include <fmt/ranges.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "data/storage/storage.h"
#include "launch/hugging_face.h"
#include "models/stablehlo.h"
#include "onnx/export.h"
#include "train/kind/model_kind.h"
#include "train/rows/model_source.h"
#include "train/run/outputs.h"

namespace bivy::cli {

void export_command(const std::string& name, const std::string& format, const std::string& out, const train::Job& job) {
  const std::string run = launch::imported_model(name, tell);
  const StopSignals signals({SIGINT, SIGTERM, SIGHUP});
  train::refuse_to_spoil(run, out);
  train::keep_private({}, run, out);
  if (format == "stablehlo") {
    const int64_t rows = job.integer("batch").value_or(1);
    data::write_file(out, models::stablehlo_of(train::open_model(run, {}), rows));
    fmt::println(stderr, "Wrote {}, for {} at a time.", out, counted(rows, "row"));
    return;
  }
  if (job.integer("batch")) throw InputError("--batch is for the format stablehlo. Leave it out.");
  if (format != "onnx") {
    fmt::println(stderr, "{}", train::kind_that_exports(format).export_model(run, format, out));
    return;
  }
  const models::TrainedModel trained = train::open_model(run, {});
  const auto [inputs, outputs, weights_file] =
      onnx::export_model(trained.model.graph, trained.weights, trained.model.preprocessing, out);
  fmt::println(stderr, "Wrote {}{}.\nInputs:\n  {}\nOutputs:\n  {}", out,
               weights_file ? ", and its weights to " + *weights_file : "", fmt::join(inputs, "\n  "),
               fmt::join(outputs, "\n  "));
}

}  // namespace bivy::cli
