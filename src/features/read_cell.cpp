#include "features/read_cell.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "features/readings.h"
#include "features/spelling.h"
#include "features/verdict.h"

namespace bivy::features {

void refuse_cell(const Cell& cell, const std::string& column, std::string_view why) {
  throw InputError("{}, {}", holds(cell.place(), column, cell.text), why);
}

bool is_ambiguous(const Readings& readings) { return readings[0] < readings[1] || readings[0] > readings[1]; }

Column column_shaped(const data::Chunk& chunk, const std::string& name, Column::Shape shape) {
  Column column(chunk, name);
  if (!column.has_shape(shape)) {
    throw InputError("{}: column {} has the type {}, but the model was trained on {}. Convert the column.", chunk.file,
                     quote(name), quote(column.type_name()),
                     shape == Column::Shape::Lists ? "lists of numbers" : "single values");
  }
  return column;
}

Column column_of_vectors(const data::Chunk& chunk, const std::string& name) {
  Column column(chunk, name);
  const bool is_text = column.shape() == Column::Shape::Scalars && !column.is_numeric();
  return is_text ? column : column_shaped(chunk, name, Column::Shape::Lists);
}

Column column_of_bags(const data::Chunk& chunk, const std::string& name) {
  Column column(chunk, name);
  if (column.shape() == Column::Shape::Unsupported) {
    throw InputError("{}: column {} has the type {}, but a bag is text or a list. Convert the column.", chunk.file,
                     quote(name), quote(column.type_name()));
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
    refuse_cell(cell, column, "not a number as in the training data. Fix the cell, or leave it empty.");
  }
  if (std::isnan(value) || (!format.decimal && number.has_comma && is_ambiguous(number.readings))) {
    refuse_cell(cell, column,
                std::string("but the model was trained on numbers like ") + (reading == 0 ? "1234.5" : "1234,5") +
                    ". Write it that way.");
  }
  if (!number.unit.empty() && number.unit != format.unit) {
    refuse_cell(cell, column, "but the training data did not have that unit. Convert the cell to a plain number.");
  }
  if (!in_range(value)) return kNoValue;
  const bool is_fraction = format.unit == "%" && number.unit.empty() && format.plain_number == PlainNumber::Fraction;
  return is_fraction ? value * 100 : value;
}

std::string_view read_key(const Cell& cell, bool booleans, bool keeps_zeros, std::string& scratch) {
  const std::string_view key = keeps_zeros && !cell.typed ? written_key(cell.text) : category_key(cell.text, scratch);
  const std::optional<bool> truth = booleans ? parse_boolean(key) : std::nullopt;
  return truth ? (*truth ? "true" : "false") : key;
}

std::optional<int32_t> read_position(const Cell& cell, const std::string& column, std::string_view key,
                                     const KnownValues& known) {
  if (cell.typed && known.has_lost_zeros(key)) {
    refuse_cell(cell, column,
                "as a number, but the training data has several codes of that value, which differ in their zeros. "
                "Give the column as text.");
  }
  return known.find(key, cell.typed);
}

// One plain number seldom shows which it is, and 0 and 1 never do. So the cells are judged together. That decides only
// whether they are refused, and never what one of them means.
void check_percentages(const Column& cells, const std::string& column, const NumberFormat& format, double largest) {
  if (format.unit != "%" || format.plain_number) return;
  const double largest_fraction = 1.5 * largest / 100;
  int64_t plain = 0;
  Finding small;
  cells.for_each_cell([&](const Cell& cell) {
    if (cell.text.find('%') != std::string_view::npos) return;
    const double size = std::abs(read_number(cell, column, format));
    if (std::isnan(size) || size == 0 || size == 1) return;
    ++plain;
    if (size <= largest_fraction) small.note(cell);
  });
  if (small.count * 2 <= plain) return;
  throw InputError(
      "{}, but the model was trained on percentages such as 35%, and this could be a fraction. Write it with %, or "
      "pass "
      "{} or {}.",
      holds(small.place, column, small.text), set_option(column, "plain_number", "fraction"),
      set_option(column, "plain_number", "percent"));
}

}  // namespace bivy::features
