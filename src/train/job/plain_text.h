#pragma once

#include <string>
#include <string_view>

namespace bivy::train {

/// A text file as an editor saved it (UTF-8, UTF-16 or UTF-32; any line end) turned into UTF-8 with no byte-order mark
/// and "\n" after each line. Any other encoding is an InputError that names `path` and the line.
std::string plain_text(std::string bytes, std::string_view path);

}  // namespace bivy::train
