#include "serve/json_values.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "serve/exchange.h"

namespace bivy::serve {
namespace {

template <typename T>
void write_value(const T& value, std::string& out) {
  if constexpr (std::is_same_v<T, std::string>) {
    out += data::json_string(value);
  } else if (std::isfinite(static_cast<double>(value))) {
    fmt::format_to(std::back_inserter(out), "{}", value);
  } else {
    out += std::isnan(static_cast<double>(value)) ? "NaN" : static_cast<double>(value) > 0 ? "Infinity" : "-Infinity";
  }
}

template <typename T>
void write_nested(std::span<T> values, std::span<const int64_t> shape, std::string& out) {
  if (shape.empty()) {
    write_value(values[0], out);
    return;
  }
  const size_t each = element_count(shape.subspan(1));
  out += '[';
  write_each(shape[0], out, [&](int64_t i) { write_nested(values.subspan(i * each, each), shape.subspan(1), out); });
  out += ']';
}

}  // namespace

Response refusal(int status, std::string_view message) {
  return {status, fmt::format("{{\"error\":{}}}\n", data::json_string(message))};
}

data::JsonTree parse_body(std::string_view body) try {
  data::JsonTree tree(body);
  if (!tree.root().is(data::JsonNode::Kind::Object))
    throw InputError("it must be a JSON object, not {}.", tree.root().kind_name());
  return tree;
} catch (const InputError& error) {
  throw InputError("the body: {}", error.what());
}

std::shared_ptr<arrow::Array> read_column(std::string_view name, std::span<const data::JsonNode* const> values) {
  return data::column_of(values, [&](int64_t row, std::string_view what) {
    throw InputError("the request, row {}: {} holds {}. Give a number, text, or a list of numbers.", row + 1,
                     quote(name), what);
  });
}

int64_t rows_of(const data::NewColumn& column) {
  if (const auto* tensor = std::get_if<Tensor>(&column.values)) return tensor->rows();
  return std::visit([](const auto& values) { return static_cast<int64_t>(values.size()); }, column.values);
}

void write_row(const data::NewColumn& column, int64_t row, std::string& out) {
  const auto write = [&]<typename Values>(const Values& values) {
    if constexpr (std::is_same_v<Values, Tensor>) {
      Extents shape(values.shape().begin() + 1, values.shape().end());
      if (column.lengths) shape[0] = (*column.lengths)[row];
      with_type(values.dtype(),
                [&]<typename T>(T) { write_nested(values.slice_rows(row, 1).template values<T>(), shape, out); });
    } else {
      write_value<typename Values::value_type>(values[row], out);
    }
  };
  std::visit(write, column.values);
}

void write_flat(const data::NewColumn& column, std::string& out) {
  if (const auto* tensor = std::get_if<Tensor>(&column.values)) {
    with_type(tensor->dtype(), [&]<typename T>(T) {
      write_each(tensor->size(), out, [&, values = tensor->values<T>()](int64_t i) { write_value(values[i], out); });
    });
  } else {
    write_each(rows_of(column), out, [&](int64_t row) { write_row(column, row, out); });
  }
}

}  // namespace bivy::serve
