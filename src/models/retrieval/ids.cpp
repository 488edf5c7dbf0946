#include "models/retrieval/ids.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "data/table/cell_text.h"
#include "features/read_cell.h"
#include "features/spelling.h"
#include "models/retrieval/ragged.h"

namespace bivy::models::retrieval {
namespace {

/// Whether it is the one spelling of an int64.
bool is_plain_integer(std::string_view text) {
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && fmt::format_int(number).size() == text.size() && end == text.data() + text.size();
}

/// Null if ids are never of such a type.
std::shared_ptr<arrow::DataType> id_type_named(std::string_view name) {
  for (const auto& type : arrow::NumericTypes()) {
    if (type->name() == name) return type;
  }
  return name == "string" ? arrow::utf8() : name == "binary" ? arrow::binary() : nullptr;
}

std::string id_type_of(const features::Column& column, bool spells_integers) {
  const arrow::DataType& stored = *column.array()->type();
  if (column.is_numeric() && id_type_named(stored.name())) return stored.name();
  return spells_integers ? "int64" : "string";
}

/// Just as they are stored: any byte may be a part of one, though it looks like a space.
std::vector<std::string> binary_ids(const arrow::Array& column, bool are_uuids) {
  const auto plain = arrow::compute::Cast(column, arrow::large_binary()).ValueOrDie();
  std::vector<std::string> ids;
  ids.reserve(column.length());
  for (const std::optional<std::string_view> bytes : static_cast<const arrow::LargeBinaryArray&>(*plain)) {
    ids.push_back(bytes && are_uuids ? data::uuid_text(*bytes) : std::string(bytes.value_or("")));
  }
  return ids;
}

}  // namespace

void reject_row(const std::string& fault, const Skip& skip) {
  if (!skip) throw InputError("{}", fault);
  skip(fault);
}

void IdColumn::allow(const std::string& other) {
  if (other.empty() || other == type) return;
  const auto fits_int64 = [](const std::string& one) {
    return one.find("int") != std::string::npos && one != "uint64";
  };
  if (type.empty() || other == "binary") {
    type = other;
  } else if (type != "binary") {
    type = fits_int64(type) && fits_int64(other) ? "int64" : "string";
  }
}

std::shared_ptr<arrow::Array> IdColumn::array_of(std::span<const std::string_view> ids) const {
  const std::shared_ptr<arrow::DataType> wanted = id_type_named(type);
  if (!wanted) refuse_damaged("type of ids");
  arrow::StringBuilder texts;
  for (const std::string_view id : ids) BIVY_CHECK(texts.Append(id).ok());
  const auto typed = arrow::compute::Cast(*texts.Finish().ValueOrDie(), wanted);
  if (!typed.ok()) refuse_damaged("type of ids");
  return *typed;
}

std::vector<std::string> IdColumn::read(const data::Chunk& chunk) {
  const features::Column column = features::column_shaped(chunk, name, features::Column::Shape::Scalars);
  if (const arrow::Array& stored = *column.array();
      arrow::is_binary(stored.type_id()) || stored.type_id() == arrow::Type::FIXED_SIZE_BINARY) {
    const bool are_uuids = data::holds_uuids(*chunk.batch->GetColumnByName(name));
    allow(are_uuids ? "string" : "binary");
    return binary_ids(stored, are_uuids);
  }
  return read_spelt(column, chunk);
}

std::vector<std::string> IdColumn::read_spelt(const features::Column& column, const data::Chunk& chunk) {
  // Only where the file has no nulls of its own can text stand for one.
  const bool spells_missing = !chunk.has_types || column.is_numeric();
  std::vector<std::string> ids(chunk.rows());
  std::vector<int64_t> in_doubt;
  int64_t integers = 0;
  int64_t others = 0;
  column.for_each_cell([&](const features::Cell& cell) {
    std::string_view id = cell.text;
    // pandas writes whole numbers so in a column that has had a gap.
    if (spells_missing && id.ends_with(".0") && is_plain_integer(id.substr(0, id.size() - 2))) id.remove_suffix(2);
    if (id.empty()) return;
    if (spells_missing && features::is_missing(cell.text)) {
      if (!features::could_be_class(cell.text)) return;
      in_doubt.push_back(cell.row);
    } else {
      ++(is_plain_integer(id) ? integers : others);
    }
    ids[cell.row] = id;
  });
  // NA is a name among names, and a gap among numbers.
  const bool are_integers = others == 0 && (integers > 0 || (!type.empty() && holds_numbers()));
  if (are_integers) {
    for (const int64_t row : in_doubt) ids[row].clear();
  }
  if (integers + others + std::ssize(in_doubt) == 0) return ids;
  allow(id_type_of(column, are_integers && spells_missing));
  return ids;
}

std::string IdColumn::missing_in(const data::Chunk& chunk, int64_t row) const {
  std::string cell;
  data::append_csv(cell, *chunk.batch->GetColumnByName(name), row);
  return fmt::format("{}: the id in column {} is missing{}. Fill it in, or skip such rows with --bad-rows FILE.",
                     chunk.place(row), quote(name),
                     features::trim(cell).empty() ? "" : ", as " + quote(cell) + " says");
}

int64_t slot_of(std::string_view id) { return features::murmur3(id) % kSlots; }

}  // namespace bivy::models::retrieval
