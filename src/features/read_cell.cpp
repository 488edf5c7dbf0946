#include "features/read_cell.h"

#include "base/error.h"
#include "base/text.h"
#include "features/readings.h"
#include "features/spelling.h"
#include "features/verdict.h"

namespace bivy::features {
namespace {

[[noreturn]] void refuse(const Cell& cell, const std::string& column, std::string_view why) {
  throw InputError("{}, {}", holds(cell.place(), column, cell.text), why);
}

bool ambiguous(const Readings& readings) { return readings[0] < readings[1] || readings[0] > readings[1]; }

}  // namespace

Column column_shaped(const data::Chunk& chunk, const std::string& name, Column::Shape shape) {
  Column column(chunk, name);
  if (!column.has_shape(shape)) {
    throw InputError("{}: column {} has the type {}, but the model was trained on {}. Convert the column.", chunk.file,
                     quote(name), quote(column.type_name()),
                     shape == Column::Shape::Lists ? "lists of numbers" : "single values");
  }
  return column;
}

double read_number(const Cell& cell, const std::string& column, const NumberFormat& format) {
  if (is_missing(cell.text)) return kNoValue;
  const NumberText number = parse_number(cell.text, cell.typed);
  const auto reading = static_cast<size_t>(format.decimal.value_or(Decimal::Point));
  const double value = number.readings[reading];
  if (!readable(number.readings)) {
    if (const std::optional<bool> truth = parse_boolean(cell.text); truth && format.booleans) return *truth ? 1 : 0;
    refuse(cell, column, "not a number as in the training data. Fix the cell, or leave it empty.");
  }
  if (std::isnan(value) || (!format.decimal && number.has_comma && ambiguous(number.readings))) {
    refuse(cell, column,
           std::string("but the model was trained on numbers like ") + (reading == 0 ? "1234.5" : "1234,5") +
               ". Write it that way.");
  }
  if (!number.unit.empty() && number.unit != format.unit) {
    refuse(cell, column, "but the training data did not have that unit. Convert the cell to a plain number.");
  }
  return in_range(value) ? value : kNoValue;
}

double read_date(const Cell& cell, const std::string& column, std::optional<DateOrder> order) {
  if (is_missing(cell.text)) return kNoValue;
  const auto [readings, short_year] = parse_date(cell.text);
  if (!readable(readings)) refuse(cell, column, "not a date as in the training data. Fix the cell, or leave it empty.");
  if (order) {
    const auto reading = static_cast<size_t>(*order);
    if (!std::isnan(readings[reading])) return readings[reading];
    refuse(cell, column,
           "but the model was trained on " + std::string(kDateOrderNames[reading]) + " dates. Write it as 2024-01-31.");
  }
  if (short_year || ambiguous(readings))
    refuse(cell, column, "which could be read as two dates. Write it as 2024-01-31.");
  return std::isnan(readings[0]) ? readings[1] : readings[0];
}

std::string_view read_key(const Cell& cell, bool booleans, std::string& scratch) {
  const std::string_view key = category_key(cell.text, scratch);
  const std::optional<bool> truth = booleans ? parse_boolean(key) : std::nullopt;
  return truth ? (*truth ? "true" : "false") : key;
}

}  // namespace bivy::features
