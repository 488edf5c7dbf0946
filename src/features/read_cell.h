#pragma once

#include <optional>
#include <string>

#include "features/column.h"
#include "features/preprocessing.h"

// Cells read as a fitted model expects them. Anything else is an InputError that names the place.
namespace bivy::features {

/// The column of that name, which must have that shape.
Column column_shaped(const data::Chunk& chunk, const std::string& name, Column::Shape shape);

/// kNoValue when the cell is missing or infinite.
double read_number(const Cell& cell, const std::string& column, const NumberFormat& format);

/// Seconds since 1970, or kNoValue when the cell is missing.
double read_date(const Cell& cell, const std::string& column, std::optional<DateOrder> order);

/// Its category_key, with every spelling of a boolean as "true" or "false" when `booleans`.
std::string_view read_key(const Cell& cell, bool booleans, std::string& scratch);

}  // namespace bivy::features
