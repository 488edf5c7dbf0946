#include "data/table/cell_text.h"

#include <absl/strings/escaping.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <arrow/util/utf8.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>

#include "data/storage/arrow_status.h"

namespace bivy::data {
namespace {

/// A value's text, and what it is to the formats.
struct Cell {
  enum class Kind : uint8_t { Null, Literal, NotFinite, Text, Nested };
  Kind kind = Kind::Null;
  std::string text;
};

template <typename ArrayType>
const ArrayType& as(const arrow::Array& column) {
  return static_cast<const ArrayType&>(column);
}

template <typename Float>
Cell float_cell(Float value) {
  if (std::isnan(value)) return {Cell::Kind::NotFinite, "nan"};
  return {std::isinf(value) ? Cell::Kind::NotFinite : Cell::Kind::Literal, fmt::to_string(value)};
}

/// Some writers store text as bytes. Other bytes become base64.
Cell bytes_cell(std::string_view bytes) {
  arrow::util::InitializeUTF8();
  const bool is_text = arrow::util::ValidateUTF8(bytes) && bytes.find('\0') == std::string_view::npos;
  return {Cell::Kind::Text, is_text ? std::string(bytes) : arrow::util::base64_encode(bytes)};
}

Cell list_cell(const arrow::Array& items) {
  std::string json = "[";
  for (int64_t i = 0; i < items.length(); ++i) {
    if (i > 0) json += ',';
    append_json(json, items, i);
  }
  return {Cell::Kind::Nested, json + ']'};
}

Cell struct_cell(const arrow::StructArray& column, int64_t row) {
  std::string json = "{";
  for (int i = 0; i < column.num_fields(); ++i) {
    if (i > 0) json += ',';
    append_json_string(json, column.type()->field(i)->name());
    json += ':';
    append_json(json, *column.field(i), row);
  }
  return {Cell::Kind::Nested, json + '}'};
}

/// The types that Arrow's own spelling suits.
Cell scalar_cell(const arrow::Array& column, int64_t row) {
  const auto scalar = check(column.GetScalar(row));
  const arrow::Type::type type = column.type_id();
  if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(scalar.get())) return list_cell(*list->value);
  if (const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(scalar.get())) return bytes_cell(bytes->view());
  const bool is_literal = type == arrow::Type::BOOL || arrow::is_integer(type) || arrow::is_decimal(type);
  return {is_literal ? Cell::Kind::Literal : Cell::Kind::Text, scalar->ToString()};
}

Cell cell_of(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return {};
  switch (column.type_id()) {
    case arrow::Type::STRING:
      return {Cell::Kind::Text, as<arrow::StringArray>(column).GetString(row)};
    case arrow::Type::INT32:
      return {Cell::Kind::Literal, fmt::to_string(as<arrow::Int32Array>(column).Value(row))};
    case arrow::Type::INT64:
      return {Cell::Kind::Literal, fmt::to_string(as<arrow::Int64Array>(column).Value(row))};
    case arrow::Type::HALF_FLOAT:
      return float_cell(arrow::util::Float16::FromBits(as<arrow::HalfFloatArray>(column).Value(row)).ToFloat());
    case arrow::Type::FLOAT:
      return float_cell(as<arrow::FloatArray>(column).Value(row));
    case arrow::Type::DOUBLE:
      return float_cell(as<arrow::DoubleArray>(column).Value(row));
    case arrow::Type::STRUCT:
      return struct_cell(as<arrow::StructArray>(column), row);
    case arrow::Type::DICTIONARY: {
      const auto& coded = as<arrow::DictionaryArray>(column);
      return cell_of(*coded.dictionary(), coded.GetValueIndex(row));
    }
    case arrow::Type::EXTENSION: {
      const arrow::Array& stored = *as<arrow::ExtensionArray>(column).storage();
      if (!holds_uuids(column)) return cell_of(stored, row);
      return {Cell::Kind::Text, uuid_text(as<arrow::FixedSizeBinaryArray>(stored).GetView(row))};
    }
    default:
      return scalar_cell(column, row);
  }
}

bool is_number(std::string_view text) {
  double value = 0;
  return std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size();
}

/// After = anything is a formula. After + - or @ it takes a call, a link or an operator, so that -5, -3% and @name
/// pass.
bool is_formula(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos || start + 1 == text.size()) return false;
  const char lead = text[start];
  const std::string_view rest = text.substr(start + 1);
  if (lead == '=') return true;
  return (lead == '+' || lead == '-' || lead == '@') && rest.find_first_of("(!|+*/^&=") != std::string_view::npos &&
         !is_number(rest);
}

}  // namespace

bool holds_uuids(const arrow::Array& column) {
  const auto* extension = dynamic_cast<const arrow::ExtensionType*>(column.type().get());
  return extension != nullptr && extension->extension_name() == "arrow.uuid";
}

std::string uuid_text(std::string_view bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t place : {8, 13, 18, 23}) text.insert(place, 1, '-');
  return text;
}

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", int{c});
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
  }
  out += '"';
}

void append_json(std::string& out, const arrow::Array& column, int64_t row) {
  const Cell cell = cell_of(column, row);
  if (cell.kind == Cell::Kind::Text) {
    append_json_string(out, cell.text);
  } else {
    out += cell.kind == Cell::Kind::Null || cell.kind == Cell::Kind::NotFinite ? std::string_view("null") : cell.text;
  }
}

bool append_csv_string(std::string& out, std::string_view text) {
  // A spreadsheet in another locale splits at semicolons or tabs.
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  if (quoted) out += '"';
  const bool is_guarded = is_formula(text);
  if (is_guarded) out += '\'';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  if (quoted) out += '"';
  return is_guarded;
}

bool append_csv(std::string& out, const arrow::Array& column, int64_t row) {
  const Cell cell = cell_of(column, row);
  if (cell.kind == Cell::Kind::Text || cell.kind == Cell::Kind::Nested) return append_csv_string(out, cell.text);
  out += cell.text;
  return false;
}

}  // namespace bivy::data
