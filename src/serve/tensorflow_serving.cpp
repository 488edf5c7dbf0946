#include <nlohmann/json.hpp>

#include "base/text.h"
#include "serve/json_values.h"
#include "serve/protocols.h"

namespace bivy::serve::v1 {
namespace {

using data::JsonNode;
using enum JsonNode::Kind;
using Results = std::vector<data::NewColumn>;

constexpr std::string_view kSignature = "serving_default";

Json tensor_infos(const std::vector<Field>& fields) {
  Json infos = Json::object();
  for (const Field& field : fields) {
    const auto& [name, dtype, is_wide, shape, varies] = field;
    Json dims = Json::array();
    for (const int64_t size : field.described_shape()) dims.push_back({{"size", std::to_string(size)}, {"name", ""}});
    const char* type =
        dtype ? by_dtype(*dtype, "DT_BOOL", "DT_INT32", "DT_INT64", is_wide ? "DT_DOUBLE" : "DT_FLOAT") : "DT_STRING";
    infos[name] = {{"dtype", type}, {"tensor_shape", {{"dim", dims}, {"unknown_rank", false}}}, {"name", name + ":0"}};
  }
  return infos;
}

std::vector<const JsonNode*> rows_in(const JsonNode& list, std::string_view name) {
  if (!list.is(List))
    throw InputError("{} must be a list with an item for each row, not {}.", quote(name), list.kind_name());
  return list.items();
}

/// A model with one input takes it without its name.
Columns read_unnamed(const Servable& model, std::span<const JsonNode* const> rows) {
  if (model.inputs().size() > 1) {
    throw InputError("the model has {} inputs, so they must be named. Give JSON objects with keys such as {}.",
                     model.inputs().size(), quote(model.inputs()[0].name));
  }
  return {{model.inputs()[0].name, read_column(model.inputs()[0].name, rows)}};
}

Columns read_instances(const Servable& model, const JsonNode& instances) {
  const std::vector<const JsonNode*> rows = rows_in(instances, "instances");
  if (!rows.empty() && !rows[0]->is(Object)) return read_unnamed(model, rows);
  const std::vector<Field>& inputs = model.inputs();
  std::vector<std::vector<const JsonNode*>> cells(inputs.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!rows[row]->is(Object))
      throw InputError("the request, row {}: it is {}, among objects.", row + 1, rows[row]->kind_name());
    std::string path;
    data::each_value(*rows[row], path, [&](const std::string& name, const JsonNode& value) {
      const Field* input = model.input_named(name);
      if (input == nullptr || (input->name != name && rows[row]->find(input->name) != nullptr)) return;
      cells[input - inputs.data()].push_back(&value);
    });
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (cells[i].size() > row + 1)
        throw InputError("the request, row {}: it has {} twice.", row + 1, quote(inputs[i].name));
      if (cells[i].size() > row) continue;
      if (rows[row]->find(inputs[i].name) != nullptr)
        throw InputError("the request, row {}: {} holds an object. Give a value.", row + 1, quote(inputs[i].name));
      throw InputError("the request, row {}: it lacks the column {}. For a missing value, give null.", row + 1,
                       quote(inputs[i].name));
    }
  }
  Columns columns;
  for (size_t i = 0; i < inputs.size(); ++i)
    columns.emplace_back(inputs[i].name, read_column(inputs[i].name, cells[i]));
  return columns;
}

Columns read_inputs(const Servable& model, const JsonNode& inputs) {
  if (!inputs.is(Object)) return read_unnamed(model, rows_in(inputs, "inputs"));
  const std::vector<const JsonNode*> items = inputs.items();
  Columns columns;
  for (size_t i = 0; i < items.size(); i += 2) {
    const std::string_view name = items[i]->text;
    if (model.input_named(name) != nullptr) columns.emplace_back(name, read_column(name, rows_in(*items[i + 1], name)));
  }
  return columns;
}

/// An object of what `write` gives for each column, or without `named`, the only one's.
template <typename Write>
void write_fields(const Results& results, bool named, std::string& out, const Write& write) {
  if (named) out += '{';
  write_each(std::ssize(results), out, [&](int64_t i) {
    if (named) out += data::json_string(results[i].name) + ':';
    write(results[i]);
  });
  if (named) out += '}';
}

}  // namespace

Response status(const Version& version) {
  const Json state = {{"version", std::to_string(version.number)},
                      {"state", "AVAILABLE"},
                      {"status", {{"error_code", "OK"}, {"error_message", ""}}}};
  return {.body = Json{{"model_version_status", Json::array({state})}}.dump()};
}

Response metadata(const Version& version) {
  Json answer = {
      {"model_spec", {{"name", version.name}, {"signature_name", ""}, {"version", std::to_string(version.number)}}}};
  answer["metadata"]["signature_def"]["signature_def"][kSignature] = {
      {"inputs", tensor_infos(version.model->inputs())},
      {"outputs", tensor_infos(version.model->outputs())},
      {"method_name", "tensorflow/serving/predict"}};
  return {.body = answer.dump()};
}

Response predict(const Version& version, const Request& request) {
  Servable& model = *version.model;
  const data::JsonTree tree = parse_body(request.body);
  const JsonNode* signature = tree.root().find("signature_name");
  if (signature != nullptr && !signature->text.empty() && signature->text != kSignature) {
    throw InputError("the model has no signature {}. It has only {}.", quote(signature->text), kSignature);
  }
  const JsonNode* instances = tree.root().find("instances");
  const JsonNode* inputs = tree.root().find("inputs");
  if ((instances == nullptr) == (inputs == nullptr))
    throw InputError(R"(the body needs one of "instances" and "inputs".)");
  const Results results = instances != nullptr
                              ? results_for(request, model, read_instances(model, *instances), Spelling::JsonWithNames)
                              : results_for(request, model, read_inputs(model, *inputs), Spelling::Json);

  Response response{.rows = rows_of(results[0])};
  std::string& out = response.body;
  const bool named = results.size() > 1 || model.takes_columns();
  const auto write_rows = [&](const auto& write) {
    out += '[';
    write_each(response.rows, out, write);
    out += ']';
  };
  if (instances != nullptr) {
    out = R"({"predictions":)";
    write_rows([&](int64_t row) {
      write_fields(results, named, out, [&](const auto& column) { write_row(column, row, out); });
    });
  } else {
    out = R"({"outputs":)";
    write_fields(results, named, out,
                 [&](const auto& column) { write_rows([&](int64_t row) { write_row(column, row, out); }); });
  }
  out += "}\n";
  return response;
}

}  // namespace bivy::serve::v1
