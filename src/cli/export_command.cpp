#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "data/storage.h"
#include "onnx/export.h"
#include "train/model_source.h"

namespace bivy::cli {
namespace {

void check_format(const std::string& format) {
  if (format == "onnx") return;
  const std::vector<std::string> for_vectors = {"word2vec", "word2vec-binary", "swivel"};
  if (std::ranges::count(for_vectors, format) > 0) {
    throw InputError("--format: {} is for word vectors, which this version does not train. Use onnx.", format);
  }
  throw InputError("--format: there is no format {}. Use onnx.", quote(format));
}

}  // namespace

void export_command(const std::string& run, const std::string& format, const std::string& out) {
  check_format(format);
  const models::TrainedModel trained = train::open_model(run, {});
  if (data::same_file(run, out)) {
    throw InputError("--out: {} is the model itself, and would be replaced. Name another file.", out);
  }
  const auto [inputs, outputs, weights_file] =
      onnx::export_model(trained.model.graph, trained.weights, trained.model.preprocessing, out);
  fmt::println(stderr, "Wrote {}{}.\nInputs:\n  {}\nOutputs:\n  {}", out,
               weights_file ? ", and its weights to " + *weights_file : "", fmt::join(inputs, "\n  "),
               fmt::join(outputs, "\n  "));
}

}  // namespace bivy::cli
