#include "cli/commands.h"
#include "cli/engine/handlers.h"
#include "data/storage/storage.h"
#include "launch/hugging_face.h"
#include "models/network.h"
#include "models/pixels.h"
#include "models/stablehlo.h"
#include "models/text/source.h"
#include "onnx/export.h"
#include "train/kind/model_kind.h"
#include "train/rows/model_source.h"
#include "train/run/checkpoint_model.h"
#include "train/run/outputs.h"

namespace bivy::cli::engine {
namespace {

/// From a request's graph, and from what its importer says of its "padding" and "text", and of the framework's
/// "optimizer" and "white".
models::TrainedModel network_in(const Message& request) {
  models::Paddings paddings;
  for (const auto& [input, padding] : request.body.value("padding", Json::object_t())) {
    paddings[input] = {padding.at(0), padding.at(1)};
  }
  models::TrainedModel trained =
      models::network(graph_in(request), request.tensors, request.body.at("classes"), paddings);
  if (const auto text = request.body.find("text"); text != request.body.end()) {
    models::text::make_reader(trained.model, text->at("tokenizer"), text->at("design"));
  }
  if (const auto optimizer = request.body.find("optimizer"); optimizer != request.body.end()) {
    trained.model.optimizer = {optimizer->at("options"), optimizer->at("unsupported")};
  }
  for (features::Raw& raw : trained.model.preprocessing.raw) {
    if (models::image_shape(raw)) raw.white = request.body.value("white", raw.white);
  }
  return trained;
}

/// Of the request's "model".
std::string path_in(const Message& request) {
  return launch::imported_model(request.body.at("model"), [](std::string_view) {});
}

/// From that, or else from its graph.
models::TrainedModel model_in(const Message& request) {
  return request.body.contains("model") ? train::open_model(path_in(request), {}) : network_in(request);
}

/// The same, or word vectors.
models::TrainedModel any_model_in(const Message& request) {
  const bool is_stored = request.body.contains("model") && !train::is_onnx(path_in(request));
  return is_stored ? train::load_model_or_checkpoint(path_in(request)) : model_in(request);
}

void guard_output_of(const Message& request) {
  if (!request.body.contains("model")) return;
  const std::string model = path_in(request);
  const std::string out = request.body.at("out");
  // A model file that is saved over itself loses nothing.
  if (request.body.contains("format") || train::is_onnx(model) || !data::same_file(model, out)) {
    train::refuse_to_spoil(model, out);
  }
  train::keep_private({}, model, out);
}

}  // namespace

Message check_model(Engine& /*engine*/, const Message& request) try {
  const std::string path = path_in(request);
  if (train::is_onnx(path)) {
    model_in(request);
  } else {
    train::open_model_or_checkpoint(path);
  }
  return {};
} catch (const onnx::ShapeNeeded&) {
  return {};  // the data will tell
}

Message save_model(Engine& /*engine*/, const Message& request) {
  guard_output_of(request);
  models::save_model_file(request.body.at("out").get<std::string>(), any_model_in(request));
  return {};
}

Message export_model(Engine& /*engine*/, const Message& request) {
  guard_output_of(request);
  const std::string format = request.body.at("format");
  if (format == "stablehlo") {
    data::write_file(request.body.at("out").get<std::string>(),
                     models::stablehlo_of(model_in(request), request.body.at("batch")));
    return {};
  }
  if (format != "onnx") {
    if (!request.body.contains("model"))
      throw InputError("a network has only the formats onnx and stablehlo, until it is saved.");
    train::kind_that_exports(format).export_model(path_in(request), format, request.body.at("out"));
    return {};
  }
  const models::TrainedModel trained = model_in(request);
  onnx::export_model(trained.model.graph, trained.weights, trained.model.preprocessing,
                     request.body.at("out").get<std::string>());
  return {};
}

Message model_weights(Engine& /*engine*/, const Message& request) { return {.tensors = any_model_in(request).weights}; }

Message nearest_words(Engine& /*engine*/, const Message& request) {
  const Json& body = request.body;
  return {.body = ask_vectors(body.at("model"), {"nearest", body.at("words"), body.at("top")})};
}

}  // namespace bivy::cli::engine
