// The exported model's inputs and outputs.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "features/column_kind.h"
#include "features/onnx_columns.h"
#include "graph/model_names.h"
#include "onnx/export.h"
#include "onnx/export/file.h"
#include "onnx/export/translate.h"

namespace bivy::onnx {
namespace {

using namespace exporting;

/// Adds an input for each feature's column, and gives the tensors that features::Encoder makes of them.
std::map<std::string, Wire> encode_columns(const std::vector<features::Feature>& all, const Dim& batch,
                                           Builder& builder) {
  features::OnnxColumns columns(builder, batch);
  for (const features::Feature& feature : all) {
    builder.label = feature.column;
    feature.how->to_onnx(feature.column, columns);
  }
  builder.label.clear();
  return columns.tensors();
}

using features::Label;
using features::LabelType;

constexpr const char* kPrediction = "prediction";

Dim batch_of(const Graph& graph) {
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.op == Op::Input && !node.types[0].shape.empty()) return node.types[0].shape[0];
  }
  return kBatch;
}

std::map<std::string, Wire> add_inputs(const features::Preprocessing& preprocessing, const Dim& batch,
                                       Builder& builder) {
  std::map<std::string, Wire> feeds = encode_columns(preprocessing.features, batch, builder);
  for (const features::Raw& raw : preprocessing.raw) {
    if (raw.is_label()) continue;
    Shape shape = shape_of(raw.shape);
    shape.insert(shape.begin(), batch);
    feeds.emplace(raw.input, builder.input(raw.column, element_of(raw.dtype), shape));
  }
  return feeds;
}

/// Those of one label, whose names begin with `prefix`. "output_2" comes before "output_10".
std::vector<std::string> outputs_in_use(const Graph& graph, const std::string& prefix) {
  std::vector<std::string> names;
  for (const auto& [name, port] : graph.outputs()) {
    if (name.starts_with(prefix + kOutput)) names.push_back(name);
  }
  std::ranges::stable_sort(names, {}, &std::string::size);
  for (const char* name : {kQuantiles, kProbabilities}) {
    if (graph.outputs().contains(prefix + name)) names.push_back(prefix + name);
  }
  if (names.empty()) throw InputError("the model has no output to export.");
  return names;
}

template <typename T>
std::vector<T> parsed(const Texts& classes) {
  std::vector<T> numbers;
  for (const std::string& text : classes)
    std::from_chars(text.data(), text.data() + text.size(), numbers.emplace_back());
  return numbers;
}

// In the type that the label had.
Wire class_table(const Label& label, Builder& builder) {
  const Extents shape = {std::ssize(label.classes)};
  if (label.type == LabelType::Integer) return builder.integers(parsed<int64_t>(label.classes));
  if (label.type == LabelType::Real) return builder.numbers(parsed<double>(label.classes), shape, Element::Float64);
  if (label.type == LabelType::Text) return builder.texts(label.classes);
  std::vector<double> truths;
  truths.reserve(label.classes.size());
  for (const std::string& name : label.classes) truths.push_back(name == "true" ? 1 : 0);
  return builder.numbers(truths, shape, Element::Bool);
}

/// Makes the file's outputs for one label. `suffix` tells them from those of the others.
struct LabelOutputs {
  void add_classes(const Wire& probabilities, const Shape& shape) const {
    Wire place = emit(Element::Int64, "ArgMax", {probabilities}, {{"axis", 1}, {"keepdims", 0}});
    if (label.threshold) {
      const Wire second = reshape(emit("Gather", {probabilities, builder.integers({1})}, {{"axis", 1}}), {shape[0]});
      place = 1 - cast(second < *label.threshold, Element::Int64);
    }
    const Wire chosen = label.classes.empty() ? place : emit("Gather", {class_table(label, builder), place});
    builder.output(kPrediction + suffix, chosen, {shape[0]});
    builder.output(kProbabilities + suffix, probabilities, shape);
  }

  void add_amounts(const std::string& name, Wire output, Shape shape) const {
    if (name == kPrediction && shape.size() > 1 && product(shape, 1) == 1) {
      shape = {shape[0]};
      output = reshape(output, shape);
    }
    if (is_standardised()) output = cast(cast(output, Element::Float64) * label.scale + label.mean, output.element);
    builder.output(name + suffix, output, shape);
  }

  bool is_standardised() const { return label.mean != 0 || label.scale != 1; }

  void add(const Graph& graph, const std::vector<std::string>& names, const std::map<std::string, Wire>& wires) const {
    const auto shape_of = [&](const std::string& name) { return graph.output(name).shape(); };
    for (const std::string& name : names) {
      if (is_result(name) && !is_standardised() && suffix.empty()) builder.output(name, wires.at(name), shape_of(name));
    }
    const std::string& last = names.back();
    if (last.ends_with(kProbabilities)) {
      add_classes(wires.at(last), shape_of(last));
      return;
    }
    add_amounts(kPrediction, wires.at(names[0]), shape_of(names[0]));
    if (last.ends_with(kQuantiles)) add_amounts(kQuantiles, wires.at(last), shape_of(last));
  }

  const Label& label;
  std::string suffix;
  Builder& builder;
};

std::vector<std::string> described(const std::vector<Terminal>& terminals) {
  std::vector<std::string> lines;
  lines.reserve(terminals.size());
  for (const auto& [name, wire, shape] : terminals) {
    lines.push_back(fmt::format("{}: {}{}", quote(name), element_name(wire.element), to_string(shape)));
  }
  return lines;
}

}  // namespace

Exported export_model(const Graph& graph, const TensorMap& weights, const features::Preprocessing& preprocessing,
                      std::string_view path, int64_t most_inline_bytes) {
  preprocessing.require_fixed_shapes("ONNX");
  const std::vector<const Label*> labels = preprocessing.labels();
  std::vector<std::vector<std::string>> names;
  std::vector<Value> fetches;
  for (size_t i = 0; i < labels.size(); ++i) {
    names.push_back(outputs_in_use(graph, features::of_label(i, "")));
    for (const std::string& name : names.back()) fetches.push_back(graph.output(name));
  }

  Builder builder;
  const std::vector<Wire> results =
      translate(fetches, weights, add_inputs(preprocessing, batch_of(graph), builder), builder);
  std::map<std::string, std::string> metadata;
  auto result = results.begin();
  for (size_t i = 0; i < labels.size(); ++i) {
    std::map<std::string, Wire> wires;
    for (const std::string& name : names[i]) wires.emplace(name, *result++);
    const Label& label = *labels[i];
    const std::string suffix = labels.size() == 1 ? "" : "_" + label.column;
    LabelOutputs{label, suffix, builder}.add(graph, names[i], wires);
    if (!label.classes.empty() && names[i].back().ends_with(kProbabilities)) {
      metadata["classes" + suffix] = Json(label.classes).dump(-1, ' ', false, Json::error_handler_t::replace);
    }
    if (!label.objective.quantiles.empty()) metadata["quantiles" + suffix] = Json(label.objective.quantiles).dump();
  }
  return {described(builder.inputs), described(builder.outputs),
          write_file(builder, metadata, path, most_inline_bytes)};
}

}  // namespace bivy::onnx
