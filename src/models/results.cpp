#include "models/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "models/lengths.h"
#include "models/network.h"
#include "models/tallies.h"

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
data::NewColumn predicted_class(const std::string& suffix, const Tensor& probabilities, const Label& label) {
  const std::span<const float> values = probabilities.values<float>();
  const int64_t rows = probabilities.rows();
  const size_t classes = label.classes.size();
  const auto chosen = [&](int64_t row) -> const std::string& {
    return label.classes[chosen_class(values.subspan(row * classes, classes), label.threshold)];
  };
  data::NewColumn column{.name = "prediction" + suffix};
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

std::vector<data::NewColumn> class_columns(const std::string& suffix, const Tensor& probabilities, Label label) {
  const auto classes = static_cast<size_t>(probabilities.shape()[1]);
  if (label.classes.empty()) {
    label.type = LabelType::Integer;
    for (size_t i = 0; i < classes; ++i) label.classes.push_back(std::to_string(i));
  }
  std::vector<data::NewColumn> columns = {predicted_class(suffix, probabilities, label)};
  const std::span<const float> values = probabilities.values<float>();
  for (size_t i = 0; i < classes; ++i) {
    const auto probability = [&](int64_t row) { return values[(row * classes) + i]; };
    columns.push_back({fmt::format("probability{}_{}", suffix, label.classes[i]),
                       column_of<float>(probabilities.rows(), probability)});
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

/// As long as the longest of these rows, and 0 beyond each one's end, whatever other rows they were run with.
data::NewColumn ragged_column(const std::string& name, const Tensor& result, const Tensor& lengths) {
  const std::vector own(lengths.values<int32_t>().begin(), lengths.values<int32_t>().end());
  if (own.empty()) return {name, result, own};
  Extents shape = result.shape();
  const size_t bytes_of_position = result.bytes().size() / own.size() / shape[1];
  shape[1] = std::max(std::ranges::max(own), 1);
  const Tensor trimmed(result.dtype(), shape);
  for (int64_t row = 0; row < result.rows(); ++row) {
    std::copy_n(result.slice_rows(row, 1).bytes().begin(), own[row] * bytes_of_position,
                trimmed.slice_rows(row, 1).bytes().begin());
  }
  return {name, trimmed, own};
}

/// One column of a matrix, in the label's units.
data::NewColumn amount_column(std::string name, const Tensor& matrix, size_t index, const Label& label) {
  const std::span<const float> values = matrix.values<float>();
  const auto amount = [&](int64_t row) {
    return (values[(row * matrix.shape()[1]) + index] * label.scale) + label.mean;
  };
  return {std::move(name), column_of<double>(matrix.rows(), amount)};
}

std::vector<data::NewColumn> explanation_columns(const TensorMap& results,
                                                 const features::Preprocessing& preprocessing) {
  std::vector<data::NewColumn> columns = {result_column(kBase, results.at(kBase), {})};
  for (size_t i = 0; const features::Feature& feature : preprocessing.features) {
    columns.push_back(amount_column("contribution_" + feature.column, results.at(kContributions), i++, {}));
  }
  return columns;
}

/// Without the number of its label.
std::string_view plain_name(std::string_view output) {
  const size_t after = output.find_first_not_of("0123456789");
  return after > 0 && after < output.size() && output[after] == '/' ? output.substr(after + 1) : output;
}

}  // namespace

std::vector<data::NewColumn> columns_of(const TensorMap& results, const features::Preprocessing& preprocessing) {
  if (results.contains(kContributions)) return explanation_columns(results, preprocessing);
  if (results.contains(kEmbedding)) return {{kEmbedding, results.at(kEmbedding)}};
  std::vector<data::NewColumn> columns;
  for (size_t index = 0; const Label* label : preprocessing.labels()) {
    const std::string suffix = preprocessing.extra_labels.empty() ? "" : "_" + label->column;
    const std::string prefix = features::of_label(index++, "");
    const auto probabilities = results.find(prefix + kProbabilities);
    const bool classifier = probabilities != results.end();
    if (classifier)
      std::ranges::move(class_columns(suffix, probabilities->second, *label), std::back_inserter(columns));
    for (const auto& [name, result] : results) {
      if (!name.starts_with(prefix + kOutput)) continue;
      const bool is_prediction = name == prefix + kOutput && !classifier;
      const std::string heading = is_prediction ? "prediction" + suffix : name;
      const auto lengths = results.find(features::lengths_tensor(name));
      columns.push_back(lengths == results.end() ? result_column(heading, result, *label)
                                                 : ragged_column(heading, result, lengths->second));
    }
    for (size_t i = 0; const double level : label->objective.quantiles) {
      columns.push_back(
          amount_column(fmt::format("quantile{}_{}", suffix, level), results.at(prefix + kQuantiles), i++, *label));
    }
  }
  return columns;
}

std::vector<std::string> outputs_by_row(const Graph& graph) {
  const Dim batch = inputs_of(graph).at(0).type.shape.at(0);
  const Bindings lengths = VaryingLengths(graph).to_fit({});
  std::vector<std::string> names;
  for (const auto& [name, port] : graph.outputs()) {
    Shape shape = graph.type(port).shape;
    if (shape.size() > 1) shape[1] = shape[1].name() ? shape[1].substitute(lengths) : shape[1];
    const bool by_row = !shape.empty() && shape[0] == batch && fixed_extents({shape.begin() + 1, shape.end()});
    const std::string_view plain = plain_name(name);
    const bool is_given = is_result(plain) || plain == kProbabilities || plain == kQuantiles;
    if (by_row && (is_given || name == kEmbedding || name == kBase || name == kContributions)) names.push_back(name);
  }
  const auto is_main = [](const std::string& name) {
    return name == kOutput || name == kProbabilities || name == kEmbedding || name == kBase;
  };
  if (std::ranges::none_of(names, is_main)) {
    throw InputError("the model's output is {}, not a value for each row. Give it the batch as its first axis.",
                     to_string(graph.output(graph.outputs().contains(kOutput) ? kOutput : kProbabilities).type()));
  }
  return names;
}

}  // namespace bivy::models
