#include "models/model.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "data/safetensors.h"
#include "data/storage.h"
#include "graph/file.h"

namespace bivy::models {
namespace {

constexpr std::string_view kFormat = "bivy.model";
constexpr int kVersion = 1;
constexpr std::string_view kDescriptionFile = "model.json";
constexpr std::string_view kGraphFile = "graph.json";
constexpr std::string_view kWeightsFile = "weights.safetensors";

Json describe(const Model& model) {
  return {{"format", kFormat},
          {"version", kVersion},
          {"header", {{"names", model.header.names}, {"given", model.header.given}}},
          {"preprocessing", model.preprocessing.to_json()}};
}

/// Reads a description, and then asks for its graph. Whatever is wrong with it is reported as the fault of `source`.
template <typename ReadGraph>
Model parse(std::string_view text, std::string_view source, const ReadGraph& graph_of) {
  try {
    const Json description = Json::parse(text);
    if (description.at("format") != kFormat) throw InputError("it is not a Bivy model.");
    if (const int64_t version = description.at("version"); version != kVersion) {
      throw InputError("it is in model format {}, and this Bivy knows up to {}. Use a newer Bivy.", version, kVersion);
    }
    const Json& header = description.at("header");
    return {.graph = graph_of(description),
            .preprocessing = features::Preprocessing::from_json(description.at("preprocessing")),
            .header = {header.at("names"), header.at("given")}};
  } catch (const Json::exception& error) {
    throw InputError("{} is damaged ({}). Copy it again, or train again.", source, quote(error.what()));
  } catch (const InputError& error) {
    throw InputError("cannot load {}: {}", source, error.what());
  }
}

std::string find_model(std::string_view path) {
  for (const std::string& folder : {data::join_path(path, "model"), std::string(path)}) {
    if (data::file_info(folder).kind == data::FileKind::Folder &&
        data::exists(data::join_path(folder, kDescriptionFile))) {
      return folder;
    }
  }
  if (!data::exists(path)) throw InputError("there is no run at {}. Give the folder that was `train`'s --out.", path);
  throw InputError("{} holds no model. Give the --out folder of a finished run, or finish this one with --resume.",
                   path);
}

void check_weights(const Graph& graph, const TensorMap& weights, std::string_view file) {
  for (const auto& [name, variable] : graph.variables()) {
    if (variable.role == Variable::Role::State) continue;
    const auto found = weights.find(name);
    if (found == weights.end() || found->second.dtype() != variable.dtype || found->second.shape() != variable.shape) {
      throw InputError("{} lacks {} as {}, so it is not this model's. Copy the whole model folder again.", file,
                       quote(name), to_string(Type{variable.dtype, shape_of(variable.shape)}));
    }
  }
}

void check_prediction(const Model& model, std::string_view folder) {
  const size_t width = std::max<size_t>(model.preprocessing.label.classes.size(), 1);
  if (!model.graph.outputs().contains(kPrediction) ||
      model.graph.output(kPrediction).type() != Type{DType::Float32, {kBatch, width}}) {
    throw InputError("the files in {} are not of one model. Copy the whole folder again.", folder);
  }
}

}  // namespace

data::ReadOptions Model::reading(data::ReadOptions options) const {
  if (options.column_names.empty()) {
    options.column_names = header.names;
    options.header_required = !header.given;
    options.optional_column = preprocessing.label.column;
  }
  return options;
}

std::string to_string(const Model& model) {
  Json description = describe(model);
  description["graph"] = write_graph(model.graph);
  return description.dump();
}

Model model_from_string(std::string_view text, std::string_view source) {
  return parse(text, source, [](const Json& description) {
    return read_graph(description.at("graph").get_ref<const std::string&>(), "its graph");
  });
}

void save_model(std::string_view folder, const Model& model, const TensorMap& weights) {
  data::write_safetensors(data::join_path(folder, kWeightsFile), weights);
  data::write_file(data::join_path(folder, kGraphFile), write_graph(model.graph));
  // Last, because it is what makes the folder a model.
  data::write_file(data::join_path(folder, kDescriptionFile), describe(model).dump() + "\n");
}

TrainedModel load_model(std::string_view path) {
  const std::string folder = find_model(path);
  const std::string description = data::join_path(folder, kDescriptionFile);
  const std::string weights = data::join_path(folder, kWeightsFile);
  const auto graph_beside = [&](const Json& /*description*/) {
    return read_graph(data::read_file(data::join_path(folder, kGraphFile)), kGraphFile);
  };
  TrainedModel trained{parse(data::read_file(description), description, graph_beside), data::read_safetensors(weights)};
  check_prediction(trained.model, folder);
  check_weights(trained.model.graph, trained.weights, weights);
  return trained;
}

}  // namespace bivy::models
