#include "cli/engine/handlers.h"
#include "models/network.h"
#include "onnx/export.h"
#include "train/model_source.h"

namespace bivy::cli::engine {
namespace {

/// From a request's "model", which is a path, or else from its graph.
models::TrainedModel model_in(const Message& request) {
  if (!request.body.contains("model")) return models::network(graph_in(request), request.tensors);
  return train::open_model(request.body.at("model").get<std::string>(), {});
}

}  // namespace

Message check_model(Engine& /*engine*/, const Message& request) try {
  model_in(request);
  return {};
} catch (const onnx::ShapeNeeded&) {
  return {};  // the data will tell
}

Message save_model(Engine& /*engine*/, const Message& request) {
  models::save_model_file(request.body.at("out").get<std::string>(), model_in(request));
  return {};
}

Message export_model(Engine& /*engine*/, const Message& request) {
  const models::TrainedModel trained = model_in(request);
  onnx::export_model(trained.model.graph, trained.weights, trained.model.preprocessing,
                     request.body.at("out").get<std::string>());
  return {};
}

Message model_weights(Engine& /*engine*/, const Message& request) { return {.tensors = model_in(request).weights}; }

}  // namespace bivy::cli::engine
