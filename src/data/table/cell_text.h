#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace arrow {
class Array;
}

// One value as text. Floats take the shortest form that reads back to the same bits; dates and times are ISO 8601.
namespace bivy::data {

/// Whether it is Arrow's type for UUIDs, whose text is as in 955f17ef-e728-58c4-9c7e-40643c0aaf45.
bool holds_uuids(const arrow::Array& column);
std::string uuid_text(std::string_view bytes);

/// NaN and the infinities, which JSON lacks, become null.
void append_json(std::string& out, const arrow::Array& column, int64_t row);
void append_json_string(std::string& out, std::string_view text);

/// A null is an empty cell, and a list or a struct is JSON. Text is written as below.
bool append_csv(std::string& out, const arrow::Array& column, int64_t row);
/// Quotes where needed, and puts an apostrophe before text that a spreadsheet would run as a formula. Returns
/// whether it did that.
bool append_csv_string(std::string& out, std::string_view text);

}  // namespace bivy::data
