#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bivy::launch {

/// Text that a POSIX shell reads back as these words.
std::string shell_word(std::string_view text);
std::string shell_words(const std::vector<std::string>& words);

/// The other way round, for quotes and backslashes only. An open quote is an InputError that opens with `place`.
std::vector<std::string> split_words(std::string_view text, std::string_view place);

}  // namespace bivy::launch
