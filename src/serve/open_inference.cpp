#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/version.h"
#include "serve/json_values.h"
#include "serve/protocols.h"
#include "serve/v2_tensors.h"

namespace bivy::serve::v2 {
namespace {

using data::JsonNode;

struct Wanted {
  /// As the request has it.
  std::string name;
  size_t position = 0;
  bool binary = false;
};

Extents with_rows(int64_t rows, Extents shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

Json described(const std::vector<Field>& fields) {
  Json list = Json::array();
  for (const Field& field : fields) {
    list.push_back({{"name", field.name}, {"datatype", datatype_of(field)}, {"shape", field.described_shape()}});
  }
  return list;
}

/// The items of one of the body's lists, by their names.
std::vector<std::pair<std::string_view, const JsonNode*>> named_items(const JsonNode& body, std::string_view key) {
  const JsonNode* list = body.find(key);
  std::vector<std::pair<std::string_view, const JsonNode*>> items;
  if (list == nullptr || list->is(JsonNode::Kind::Null)) return items;
  const auto require = [&](bool holds) {
    if (!holds) throw InputError("{} must be a list of objects, each with a name.", quote(key));
  };
  require(list->is(JsonNode::Kind::List));
  for (const JsonNode* item : list->items()) {
    require(item->find("name") != nullptr);
    items.emplace_back(item->find("name")->text, item);
  }
  return items;
}

Columns read_inputs(const Servable& model, const JsonNode& body, std::string_view bytes) {
  Columns columns;
  for (const auto& [name, input] : named_items(body, "inputs")) {
    const Field* field = model.input_named(name);
    columns.emplace_back(name, read_tensor(*input, field != nullptr ? *field : Field{std::string(name)}, bytes));
  }
  if (!bytes.empty()) throw InputError("the body has {} that no input claims.", counted(std::ssize(bytes), "byte"));
  return columns;
}

std::vector<Wanted> wanted_outputs(const Servable& model, const JsonNode& body) {
  const auto flag = [](const JsonNode* value, bool otherwise) {
    return value == nullptr ? otherwise : value->text == "true";
  };
  const bool binary = flag(parameter(body, "binary_data_output"), false);
  std::vector<std::string> names;
  std::ranges::transform(model.outputs(), std::back_inserter(names), &Field::name);
  std::vector<Wanted> wanted;
  for (const auto& [name, output] : named_items(body, "outputs")) {
    auto found = std::ranges::find(names, name);
    if (found == names.end() && name == kOutput) found = names.begin();  // a network's own name for its prediction
    if (found == names.end())
      throw InputError("the model has no output {}. It has {}.", quote(name), quote_list(names));
    if (std::ranges::count(wanted, name, &Wanted::name) > 0)
      throw InputError("the output {} is asked for twice.", quote(name));
    if (parameter(*output, "classification") != nullptr)
      throw InputError("the classification extension is not supported.");
    wanted.push_back({std::string(name), static_cast<size_t>(found - names.begin()),
                      flag(parameter(*output, "binary_data"), binary)});
  }
  if (!wanted.empty()) return wanted;
  for (size_t i = 0; i < names.size(); ++i) wanted.push_back({names[i], i, binary});
  return wanted;
}

}  // namespace

Response server_metadata() {
  return {
      .body =
          Json{{"name", "bivy"}, {"version", version()}, {"extensions", Json::array({"binary_tensor_data"})}}.dump()};
}

Response metadata(const Version& version) {
  return {.body = Json{{"name", version.name},
                       {"versions", Json::array({std::to_string(version.number)})},
                       {"platform", "bivy"},
                       {"inputs", described(version.model->inputs())},
                       {"outputs", described(version.model->outputs())}}
                      .dump()};
}

Response infer(const Version& version, const Request& request) {
  const std::optional<int64_t> length =
      request.json_length.empty() ? std::ssize(request.body) : whole_number(request.json_length);
  if (!length || length > std::ssize(request.body)) {
    throw InputError("Inference-Header-Content-Length must be the length of the JSON that the body begins with.");
  }
  const data::JsonTree tree = parse_body(request.body.substr(0, *length));
  const std::vector<Wanted> wanted = wanted_outputs(*version.model, tree.root());
  const auto results =
      results_for(request, *version.model, read_inputs(*version.model, tree.root(), request.body.substr(*length)),
                  std::ranges::all_of(wanted, &Wanted::binary) ? Spelling::Binary : Spelling::Json);

  Response response{.rows = rows_of(results[0])};
  std::string& out = response.body;
  std::string bytes;
  out = fmt::format(R"({{"model_name":{},"model_version":"{}",)", data::json_string(version.name), version.number);
  if (const JsonNode* id = tree.root().find("id")) out += fmt::format(R"("id":{},)", data::json_string(id->text));
  out += R"("outputs":[)";
  write_each(std::ssize(wanted), out, [&](int64_t i) {
    const auto& [name, position, binary] = wanted[i];
    const Field field = field_of(results[position]);
    out += fmt::format(R"({{"name":{},"datatype":"{}","shape":[{}],)", data::json_string(name), datatype_of(field),
                       fmt::join(with_rows(response.rows, field.shape), ","));
    if (binary) {
      const size_t before = bytes.size();
      write_binary(results[position], bytes);
      out += fmt::format(R"("parameters":{{"binary_data_size":{}}}}})", bytes.size() - before);
    } else {
      out += R"("data":[)";
      write_flat(results[position], out);
      out += "]}";
    }
  });
  out += "]}";
  if (std::ranges::none_of(wanted, &Wanted::binary)) return response;
  response.type = "application/octet-stream";
  response.json_length = out.size();
  out += bytes;
  return response;
}

}  // namespace bivy::serve::v2
