#include "models/text/source.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/nesting.h"
#include "base/text.h"

namespace bivy::models::text {

Source::Source(const Model& model) try {
  check_json_nesting(model.design);
  const Json json = Json::parse(model.design);
  const auto read = [&](const char* key, auto& member) { json.at(key).get_to(member); };
  read("longest", longest);
  read("limit", limit);
  read("head", head);
  read("features", features);
  read("has_bias", has_bias);
  read("has_trained_head", has_trained_head);
  read("classifies", classifies);
  read("classes", classes);
  read("body", body);
  read("body_class", body_class);
  read("classifier_class", classifier_class);
  read("unsaved", unsaved);
  read("files", files);
} catch (const Json::exception& error) {
  throw InputError("the model is damaged ({}). Import it again.", quote(error.what()));
}

void make_reader(Model& network, std::string tokenizer, std::string design) {
  network.design = std::move(design);
  network.preprocessing.tokenizer = std::move(tokenizer);
  features::Raw& tokens = network.preprocessing.raw.at(0);
  tokens.column = "text";
  tokens.is_text = true;
  tokens.shape = {Source(network).longest};
}

bool is_reader(const Model& model) {
  return !model.preprocessing.tokenizer.empty() && model.graph.outputs().contains(kTrainingOutput);
}

}  // namespace bivy::models::text
