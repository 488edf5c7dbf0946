#include "base/limits.h"
#include "cli/engine/handlers.h"
#include "graph/file.h"
#include "onnx/import.h"

namespace bivy::cli::engine {
namespace {

// No tensor holds bytes, so the model's come padded to int32.
std::string_view model_in(const Message& request) {
  const std::span<const std::byte> padded = request.tensors.at("model").bytes();
  return std::string_view(reinterpret_cast<const char*>(padded.data()), padded.size())
      .substr(0, request.body.at("size").get<size_t>());
}

}  // namespace

Message import_onnx(Engine& /*engine*/, const Message& request) try {
  const Json& shapes = request.body.at("shapes");
  const onnx::RowShapes row_shapes = [&](const std::string& input) {
    return shapes.contains(input) ? std::optional(shapes.at(input).get<Extents>()) : std::nullopt;
  };
  const onnx::Imported imported = request.body.contains("path") ? onnx::import_file(request.body.at("path"), row_shapes)
                                                                : onnx::import_bytes(model_in(request), row_shapes);
  Message reply;
  reply.body = {{"graph", write_graph(imported.graph, &reply.tensors)},
                {"notes", imported.notes},
                {"training_notes", imported.training_notes}};
  return reply;
} catch (const onnx::ShapeNeeded& error) {
  return {.body = {{"shape_needed", error.what()}}};
}

Message check_onnx(Engine& /*engine*/, const Message& request) try {
  onnx::check_bytes(model_in(request));
  return {};
} catch (const onnx::Unsupported& error) {
  return {.body = {{"unsupported", error.what()}}};
}

Message run_onnx(Engine& /*engine*/, const Message& request) try {
  std::vector<Tensor> inputs;
  while (inputs.size() + 1 < request.tensors.size())
    inputs.push_back(request.tensors.at(std::to_string(inputs.size())));
  Message reply{.body = {{"types", Json::array()}}};
  for (const auto& [values, element] : onnx::run_bytes(model_in(request), inputs, usable_cores())) {
    reply.tensors.emplace(std::to_string(reply.tensors.size()), values);
    reply.body["types"].push_back(static_cast<int>(element));
  }
  return reply;
} catch (const onnx::Unsupported& error) {
  return {.body = {{"unsupported", error.what()}}};
}

Message onnx_operators(Engine& /*engine*/, const Message& /*request*/) { return {.body = onnx::operator_names()}; }

}  // namespace bivy::cli::engine
