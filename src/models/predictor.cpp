#include "models/predictor.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"
#include "cpu/backend.h"
#include "data/table_writer.h"
#include "models/feeding.h"
#include "models/forward.h"
#include "models/network.h"

namespace bivy::models {
namespace {

using features::Label;
using features::LabelType;

template <typename Visit>
void each_chunk(const data::Table& table, std::span<const std::string> columns, data::Irregularities& seen,
                const Visit& visit) {
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) seen += table.each_chunk(piece, columns, visit);
}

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

/// The outputs that have a value of one shape for each row.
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

std::vector<std::string> kept_columns(const data::Table& table, std::span<const std::string> keep,
                                      std::span<const data::NewColumn> added) {
  std::vector<std::string> kept;
  for (const std::string& wanted : keep) {
    const std::string& name = table.column_named(wanted, "--keep");
    if (std::ranges::count(added, name, &data::NewColumn::name) > 0) {
      throw InputError("--keep: the output has a column {} of its own. Leave it out, or rename it.", quote(name));
    }
    if (std::ranges::count(kept, name) == 0) kept.push_back(name);
  }
  return kept;
}

}  // namespace

Predictor::Predictor(TrainedModel trained, ThreadPool& pool)
    : trained_(std::move(trained)), backend_(cpu::make_backend(pool)) {
  // A model is saved without its random keys, and some, such as a VAE, draw in use too.
  initialize(trained_.model.graph, 0, trained_.weights);
}

features::Encoder Predictor::encoder_for(const data::Table& table) const {
  Model model = trained_.model;
  match_columns(model, table.columns());
  return features::Encoder(std::move(model.preprocessing));
}

// Batches run across chunks, so that a loss over a whole batch does not depend on how the files are cut.
Metrics Predictor::evaluate(const data::Table& table) {
  Score score(trained_.model);
  Forward forward(trained_.model.graph, score.outputs(), trained_.weights, *backend_);
  TensorMap batch;
  int64_t filled = 0;
  const auto flush = [&] {
    const TensorMap rows = slice_rows(batch, 0, filled);
    score.add(forward.run(rows, std::exchange(filled, 0)), rows);
  };
  const features::Encoder encoder = encoder_for(table);
  each_chunk(table, encoder.preprocessing().columns(table.columns(), true), irregularities_,
             [&](const data::Chunk& chunk) {
               const TensorMap rows = encoder.encode(chunk, true);
               if (batch.empty()) batch = with_rows(rows, forward.rows_at_once());
               for (int64_t first = 0; first < chunk.rows();) {
                 const int64_t taken = std::min(forward.rows_at_once() - filled, chunk.rows() - first);
                 copy_rows(slice_rows(rows, first, taken), batch, filled);
                 first += taken;
                 filled += taken;
                 if (filled == forward.rows_at_once()) flush();
               }
             });
  if (filled > 0) flush();
  return score.metrics();
}

int64_t Predictor::predict(const data::Table& table, std::span<const std::string> keep, std::string_view out) {
  const features::Encoder encoder = encoder_for(table);
  const features::Preprocessing& preprocessing = encoder.preprocessing();
  Forward forward(trained_.model.graph, outputs_by_row(trained_.model.graph), trained_.weights, *backend_);
  const std::vector<data::NewColumn> no_rows = columns_of(forward.run_all({}, 0), preprocessing.label);
  const std::vector<std::string> kept = kept_columns(table, keep, no_rows);
  std::vector<std::string> columns = preprocessing.columns(table.columns(), false);
  for (const std::string& name : kept) {
    if (std::ranges::count(columns, name) == 0) columns.push_back(name);
  }

  data::TableWriter writer(out);
  int64_t rows = 0;
  each_chunk(table, columns, irregularities_, [&](const data::Chunk& chunk) {
    writer.write(chunk, kept,
                 columns_of(forward.run_all(encoder.encode(chunk, false), chunk.rows()), preprocessing.label));
    rows += chunk.rows();
  });
  if (rows == 0) writer.write(data::Chunk{}, kept, no_rows);
  writer.finish();
  return rows;
}

}  // namespace bivy::models
