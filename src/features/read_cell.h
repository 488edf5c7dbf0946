#pragma once

#include <optional>
#include <string>

#include "features/column.h"
#include "features/known_values.h"
#include "features/preprocessing.h"

// Cells read as a fitted model expects them. Anything else is an InputError that names the place.
namespace bivy::features {

/// `why` follows the cell's place and text in the message.
[[noreturn]] void refuse_cell(const Cell& cell, const std::string& column, std::string_view why);
/// Whether both readings are valid, and differ.
bool is_ambiguous(const Readings& readings);

/// The column of that name, which must have that shape.
Column column_shaped(const data::Chunk& chunk, const std::string& name, Column::Shape shape);

/// The column of that name, which must hold lists of numbers, or text that may spell them.
Column column_of_vectors(const data::Chunk& chunk, const std::string& name);

/// The column of that name, which must hold text or lists.
Column column_of_bags(const data::Chunk& chunk, const std::string& name);

/// kNoValue when the cell is missing or infinite.
double read_number(const Cell& cell, const std::string& column, const NumberFormat& format);

/// Its category_key or written_key, with every spelling of a boolean as "true" or "false" when `booleans`.
std::string_view read_key(const Cell& cell, bool booleans, bool keeps_zeros, std::string& scratch);

/// The position of the value that the cell's `key` stands for, if it is known.
std::optional<int32_t> read_position(const Cell& cell, const std::string& column, std::string_view key,
                                     const KnownValues& known);

/// Refuses a column that was trained as "35%" if it now looks like 0.35. `largest` is the greatest size in training.
void check_percentages(const Column& cells, const std::string& column, const NumberFormat& format, double largest);

}  // namespace bivy::features
