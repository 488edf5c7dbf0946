#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Pieces of messages for people.
namespace bivy {

/// Users' text made safe for one line of a terminal: in quotes, control bytes escaped, and cut short when long.
std::string quote(std::string_view text);

/// `"a", "b" and 7 more`, showing at most `most` items.
std::string quote_list(std::span<const std::string> items, size_t most = 12);

/// ` Did you mean "x"?` for the closest of `known`, or nothing when none is close.
std::string did_you_mean(std::string_view given, std::span<const std::string> known);

/// The parts between separators. There is always at least one.
std::vector<std::string> split(std::string_view text, char separator);

/// 1234567 as "1,234,567".
std::string with_commas(int64_t number);

/// 1234567 as "1.23 MB".
std::string size_text(int64_t bytes);

/// "1 row" or "2,000 rows".
std::string counted(int64_t number, std::string_view noun);

}  // namespace bivy
