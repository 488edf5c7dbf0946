#include "models/results.h"

#include <algorithm>
#include <charconv>

#include "models/network.h"
#include "models/score.h"

namespace bivy::models {
namespace {

using features::Label;
using features::LabelType;

template <typename T, typename Make>
std::vector<T> column_of(int64_t rows, const Make& make) {
  std::vector<T> values;
  values.reserve(rows);
  for (int64_t row = 0; row < rows; ++row) values.push_back(make(row));
  return values;
}

template <typename T>
T parsed(const std::string& text) {
  T number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

/// In the type that the label had, so that it compares equal to the user's own column.
data::NewColumn likeliest_class(const Tensor& probabilities, const Label& label) {
  const std::span<const float> values = probabilities.values<float>();
  const int64_t rows = probabilities.rows();
  const size_t classes = label.classes.size();
  const auto chosen = [&](int64_t row) -> const std::string& {
    return label.classes[likeliest(values.subspan(row * classes, classes))];
  };
  data::NewColumn column{.name = "prediction"};
  if (label.type == LabelType::Integer) {
    column.values = column_of<int64_t>(rows, [&](int64_t row) { return parsed<int64_t>(chosen(row)); });
  } else if (label.type == LabelType::Real) {
    column.values = column_of<double>(rows, [&](int64_t row) { return parsed<double>(chosen(row)); });
  } else if (label.type == LabelType::Boolean) {
    column.values = column_of<bool>(rows, [&](int64_t row) { return chosen(row) == "true"; });
  } else {
    column.values = column_of<std::string>(rows, chosen);
  }
  return column;
}

std::vector<data::NewColumn> class_columns(const Tensor& probabilities, Label label) {
  const auto classes = static_cast<size_t>(probabilities.shape()[1]);
  if (label.classes.empty()) {
    label.type = LabelType::Integer;
    for (size_t i = 0; i < classes; ++i) label.classes.push_back(std::to_string(i));
  }
  std::vector<data::NewColumn> columns = {likeliest_class(probabilities, label)};
  const std::span<const float> values = probabilities.values<float>();
  for (size_t i = 0; i < classes; ++i) {
    const auto probability = [&](int64_t row) { return values[(row * classes) + i]; };
    columns.push_back({"probability_" + label.classes[i], column_of<float>(probabilities.rows(), probability)});
  }
  return columns;
}

data::NewColumn result_column(const std::string& name, const Tensor& result, const Label& label) {
  if (element_count(std::span(result.shape()).subspan(1)) != 1) return {name, result};
  if (result.dtype() == DType::Bool)
    return {name, column_of<bool>(result.rows(), [&](int64_t row) { return result.at(row) != 0; })};
  if (result.dtype() == DType::Int64)
    return {name, column_of<int64_t>(result.rows(), [&](int64_t row) { return result.values<int64_t>()[row]; })};
  return {name,
          column_of<double>(result.rows(), [&](int64_t row) { return (result.at(row) * label.scale) + label.mean; })};
}

}  // namespace

std::vector<data::NewColumn> columns_of(const TensorMap& results, const Label& label) {
  const bool classifier = results.contains(kProbabilities);
  std::vector<data::NewColumn> columns;
  if (classifier) columns = class_columns(results.at(kProbabilities), label);
  for (const auto& [name, result] : results) {
    if (is_result(name))
      columns.push_back(result_column(name == kOutput && !classifier ? "prediction" : name, result, label));
  }
  return columns;
}

std::vector<std::string> outputs_by_row(const Graph& graph) {
  const Dim batch = inputs_of(graph).at(0).type.shape.at(0);
  std::vector<std::string> names;
  for (const auto& [name, port] : graph.outputs()) {
    const Shape& shape = graph.type(port).shape;
    const bool by_row = !shape.empty() && shape[0] == batch && fixed_extents({shape.begin() + 1, shape.end()});
    if (by_row && (is_result(name) || name == kProbabilities)) names.push_back(name);
  }
  if (std::ranges::count(names, kOutput) + std::ranges::count(names, kProbabilities) == 0) {
    throw InputError("the model's output is {}, not a value for each row. Give it the batch as its first axis.",
                     to_string(graph.output(graph.outputs().contains(kOutput) ? kOutput : kProbabilities).type()));
  }
  return names;
}

}  // namespace bivy::models
