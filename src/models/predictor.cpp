#include "models/predictor.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "cpu/backend.h"
#include "data/table_writer.h"

namespace bivy::models {
namespace {

using features::Label;
using features::LabelType;

// Few enough that a step's activations stay in the cache.
constexpr int64_t kRowsAtOnce = 512;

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
data::NewColumn predicted(const Tensor& outputs, const Label& label) {
  const std::span<const float> values = outputs.values<float>();
  const int64_t rows = outputs.rows();
  const size_t classes = label.classes.size();
  const auto chosen = [&](int64_t row) -> const std::string& {
    return label.classes[likeliest(values.subspan(row * classes, classes))];
  };
  data::NewColumn column{.name = "prediction"};
  if (classes == 0) {
    column.values = column_of<double>(rows, [&](int64_t row) { return (values[row] * label.scale) + label.mean; });
  } else if (label.type == LabelType::Integer) {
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

std::vector<data::NewColumn> columns_of(const Tensor& outputs, const Label& label) {
  std::vector<data::NewColumn> columns = {predicted(outputs, label)};
  const std::span<const float> values = outputs.values<float>();
  const size_t classes = label.classes.size();
  for (size_t i = 0; i < classes; ++i) {
    const auto probability = [&](int64_t row) { return values[(row * classes) + i]; };
    columns.push_back({"probability_" + label.classes[i], column_of<float>(outputs.rows(), probability)});
  }
  return columns;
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
    : trained_(std::move(trained)),
      encoder_(trained_.model.preprocessing),
      backend_(cpu::make_backend(pool)),
      function_({trained_.model.graph.output(kPrediction)}, {}, {*backend_, trained_.weights}) {}

Tensor Predictor::forward(const TensorMap& rows, int64_t count) {
  Tensor outputs(DType::Float32, {count, *trained_.model.graph.output(kPrediction).shape()[1].fixed()});
  TensorMap some;
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    const int64_t taken = std::min(kRowsAtOnce, count - first);
    for (const auto& [name, tensor] : rows) some[name] = tensor.slice_rows(first, taken);
    std::ranges::copy(function_.run(some)[0].bytes(), outputs.slice_rows(first, taken).bytes().begin());
  }
  return outputs;
}

Metrics Predictor::evaluate(const data::Table& table) {
  const features::Preprocessing& preprocessing = encoder_.preprocessing();
  Score score(preprocessing.label);
  each_chunk(table, preprocessing.columns(table.columns(), true), irregularities_, [&](const data::Chunk& chunk) {
    const TensorMap rows = encoder_.encode(chunk, true);
    score.add(forward(rows, chunk.rows()), rows);
  });
  return score.metrics();
}

int64_t Predictor::predict(const data::Table& table, std::span<const std::string> keep, std::string_view out) {
  const features::Preprocessing& preprocessing = encoder_.preprocessing();
  const std::vector<data::NewColumn> no_rows = columns_of(forward({}, 0), preprocessing.label);
  const std::vector<std::string> kept = kept_columns(table, keep, no_rows);
  std::vector<std::string> columns = preprocessing.columns(table.columns(), false);
  for (const std::string& name : kept) {
    if (std::ranges::count(columns, name) == 0) columns.push_back(name);
  }

  data::TableWriter writer(out);
  int64_t rows = 0;
  each_chunk(table, columns, irregularities_, [&](const data::Chunk& chunk) {
    writer.write(chunk, kept, columns_of(forward(encoder_.encode(chunk, false), chunk.rows()), preprocessing.label));
    rows += chunk.rows();
  });
  if (rows == 0) writer.write(data::Chunk{}, kept, no_rows);
  writer.finish();
  return rows;
}

}  // namespace bivy::models
