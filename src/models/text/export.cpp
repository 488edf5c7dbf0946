#include "models/text/export.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/nesting.h"
#include "base/text.h"
#include "data/storage/safetensors.h"
#include "data/storage/storage.h"
#include "models/text/source.h"

namespace bivy::models::text {
namespace {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kExportMark = "exported_by_bivy";

/// Changes one of the files, if the model has it.
template <typename Change>
void edit_json(std::map<std::string, std::string>& files, const std::string& path, const Change& change) {
  if (!files.contains(path)) return;
  check_json_nesting(files[path]);
  Json json = Json::parse(files[path], nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) throw InputError("the model is damaged: its {} is no JSON object. Import it again.", path);
  change(json);
  files[path] = json.dump(2) + "\n";
}

void check_replaceable(const std::string& folder) {
  if (!data::exists(folder)) return;
  const std::string config = data::join_path(folder, kConfigFile);
  if (data::file_info(folder).kind == data::FileKind::Folder &&
      (data::list_folder(folder).empty() ||
       (data::exists(config) && data::read_file(config).find(kExportMark) != std::string::npos))) {
    return;
  }
  throw InputError("--out: {} exists, and is no earlier export. Name a new folder.", folder);
}

/// Says in the config what the head's scores mean.
void describe_labels(const features::Preprocessing& preprocessing, int64_t scores, Json& config) {
  const std::vector<const features::Label*> labels = preprocessing.labels();
  const auto all_have = [&](size_t classes) {
    return std::ranges::all_of(labels, [&](const features::Label* one) { return one->classes.size() == classes; });
  };
  std::vector<std::string> names;
  if (labels.size() == 1 && scores > 1) {
    names = labels[0]->classes;
    config["problem_type"] = "single_label_classification";
  } else if (all_have(0) || all_have(2)) {
    std::ranges::transform(labels, std::back_inserter(names), &features::Label::column);
    config["problem_type"] = all_have(0) ? "regression" : "multi_label_classification";
  } else {
    throw InputError(
        "transformers takes several labels only if all are amounts, or all have two classes. Train a model for each.");
  }
  config["id2label"] = config["label2id"] = Json::object();
  for (size_t i = 0; i < names.size(); ++i) {
    config["id2label"][std::to_string(i)] = names[i];
    config["label2id"][names[i]] = i;
  }
}

/// Training standardises an amount, and transformers knows nothing of that.
void put_in_label_units(const features::Preprocessing& preprocessing, const Source& source, TensorMap& weights) {
  const std::string weight_name = source.head + ".weight";
  const std::string bias_name = source.head + ".bias";
  for (int64_t row = 0; const features::Label* label : preprocessing.labels()) {
    if (!label->classes.empty()) return;
    Tensor& weight = weights.at(weight_name);
    weight = weight.clone();
    const Tensor own = weight.slice_rows(row, 1);
    for (float& value : own.values<float>()) value = static_cast<float>(value * label->scale);
    if (source.has_bias) {
      Tensor& bias = weights.at(bias_name);
      bias = bias.clone();
      bias.values<float>()[row] = static_cast<float>((bias.at(row) * label->scale) + label->mean);
    }
    ++row;
  }
}

TensorMap saved_weights(const TrainedModel& trained, const Source& source, std::string_view prefix) {
  TensorMap saved;
  for (const auto& [name, value] : trained.weights) {
    const bool is_ours = name.find('/') != std::string::npos;
    if (is_ours || !name.starts_with(prefix) || std::ranges::count(source.unsaved, name) > 0) continue;
    saved[name.substr(prefix.size())] = value;
  }
  return saved;
}

}  // namespace

std::string export_to_transformers(const TrainedModel& trained, const std::string& folder) {
  const Model& model = trained.model;
  if (model.preprocessing.tokenizer.empty()) {
    throw InputError("the format transformers is for models that came from hf: or from_transformers. Use onnx.");
  }
  const Source source(model);
  const bool embeds = model.graph.outputs().contains(kEmbedding);
  if (!embeds && source.classifier_class.empty()) {
    throw InputError("the model's head is Bivy's own, since a {} has none, so transformers could not load it.",
                     source.body_class);
  }
  TensorMap weights = saved_weights(trained, source, embeds ? source.body : "");
  std::map<std::string, std::string> files = source.files;
  std::erase_if(files, [&](const auto& file) {
    return !embeds && file.first != kConfigFile && file.first != "tokenizer_config.json";
  });
  files["tokenizer.json"] = model.preprocessing.tokenizer;
  const int64_t longest = model.preprocessing.raw.at(0).shape.at(0);
  edit_json(files, "tokenizer.json", [](Json& json) { json["truncation"] = nullptr; });
  edit_json(files, "tokenizer_config.json", [&](Json& json) { json["model_max_length"] = longest; });
  edit_json(files, "sentence_bert_config.json", [&](Json& json) { json["max_seq_length"] = longest; });
  edit_json(files, kConfigFile, [&](Json& config) {
    config[kExportMark] = true;
    config["architectures"] = Json::array({embeds ? source.body_class : source.classifier_class});
    if (embeds || !model.connected()) return;
    describe_labels(model.preprocessing, weights.at(source.head + ".weight").rows(), config);
    put_in_label_units(model.preprocessing, source, weights);
  });
  for (const auto& [path, contents] : files) {
    if (path.starts_with('/') || path.find("..") != std::string::npos) {
      throw InputError("the model is damaged: it has a file {}, which would lie outside the folder.", quote(path));
    }
  }

  check_replaceable(folder);
  // Without it, sentence-transformers would pool as the model that was here before did.
  data::remove_tree(data::join_path(folder, "modules.json"));
  for (const auto& [path, contents] : files) data::write_file(data::join_path(folder, path), contents);
  data::write_safetensors(data::join_path(folder, "model.safetensors"), sources_of(weights), {{"format", "pt"}});
  return embeds ? source.body_class : source.classifier_class;
}

}  // namespace bivy::models::text
