#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include "base/text.h"
#include "serve/json_values.h"
#include "serve/protocols.h"

namespace bivy::serve::openai {
namespace {

using data::JsonNode;

/// Null where the client has left it out.
const JsonNode* given(const JsonNode& body, std::string_view key) {
  const JsonNode* value = body.find(key);
  return value == nullptr || value->is(JsonNode::Kind::Null) ? nullptr : value;
}

std::vector<const JsonNode*> texts_in_body(const JsonNode& body) {
  const JsonNode* input = given(body, "input");
  if (input == nullptr) throw InputError(R"(the body needs "input": a text, or a list of texts.)");
  std::vector<const JsonNode*> texts = input->is(JsonNode::Kind::List) ? input->items() : std::vector{input};
  if (texts.empty()) throw InputError(R"("input" is an empty list. Give at least one text.)");
  for (size_t i = 0; i < texts.size(); ++i) {
    if (texts[i]->is(JsonNode::Kind::Text)) continue;
    throw InputError(R"(item {} of "input" is {}. Give text: the model has a tokenizer of its own.)", i + 1,
                     texts[i]->kind_name());
  }
  return texts;
}

/// A name on the Hub has its owner in front, which the server's lacks.
void check_model_name(const JsonNode& body, const std::string& name) {
  const JsonNode* model = given(body, "model");
  if (model == nullptr || model->text.empty() || model->text.substr(model->text.find_last_of("/:") + 1) == name) return;
  throw Refused(404, fmt::format("there is no model {}. This server has {}.", quote(model->text), quote(name)));
}

bool wants_base64(const JsonNode& body) {
  const JsonNode* format = given(body, "encoding_format");
  if (format != nullptr && format->text != "float" && format->text != "base64") {
    throw InputError("there is no encoding_format {}. Give float or base64.", quote(format->text));
  }
  return format != nullptr && format->text == "base64";
}

void write_base64(std::span<const std::byte> bytes, std::string& out) {
  std::vector<unsigned char> text((4 * ((bytes.size() + 2) / 3)) + 1);
  const int size = EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()));
  out += '"';
  out.append(text.begin(), text.begin() + size);
  out += '"';
}

}  // namespace

Response models(const Version& version) {
  const Json model = {{"id", version.name}, {"object", "model"}, {"created", 0}, {"owned_by", "bivy"}};
  return {.body = Json{{"object", "list"}, {"data", Json::array({model})}}.dump()};
}

Response worded(Response response) {
  if (response.status == 200) return response;
  const char* const type = response.status < 500 ? "invalid_request_error" : "server_error";
  response.body = Json{{"error", {{"message", Json::parse(response.body).at("error")}, {"type", type}}}}.dump();
  return response;
}

Response embeddings(const Version& version, const Request& request) {
  Servable& model = *version.model;
  if (model.inputs().size() != 1 || model.inputs()[0].dtype || model.outputs().at(0).name != kEmbedding) {
    throw InputError("this model does not embed text. POST to /v1/models/{}:predict.", version.name);
  }
  const data::JsonTree tree = parse_body(request.body);
  check_model_name(tree.root(), version.name);
  const bool is_base64 = wants_base64(tree.root());
  const std::string width = std::to_string(model.outputs()[0].shape.at(0));
  if (const JsonNode* wanted = given(tree.root(), "dimensions"); wanted != nullptr && wanted->text != width) {
    throw InputError(R"(the model's embeddings have {} numbers. Leave out "dimensions".)", width);
  }
  const Columns texts = {{model.inputs()[0].name, read_column("input", texts_in_body(tree.root()))}};
  const data::NewColumn vectors = results_for(request, model, texts, is_base64 ? Spelling::Binary : Spelling::Json)[0];

  Response response{.body = R"({"object":"list","data":[)", .rows = rows_of(vectors)};
  std::string& out = response.body;
  write_each(response.rows, out, [&](int64_t row) {
    out += fmt::format(R"({{"object":"embedding","index":{},"embedding":)", row);
    if (is_base64) {
      write_base64(std::get<Tensor>(vectors.values).slice_rows(row, 1).bytes(), out);
    } else {
      write_row(vectors, row, out);
    }
    out += '}';
  });
  out += fmt::format(R"(],"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}}}})",
                     data::json_string(version.name), model.count_tokens(texts));
  return response;
}

}  // namespace bivy::serve::openai
