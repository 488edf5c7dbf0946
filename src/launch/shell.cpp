#include "launch/shell.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace bivy::launch {

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/.,:_-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) {
    word += c;
    if (c == '\'') word += R"(\'')";
    if (c == '$') word += "''";  // or Kubernetes would expand $$ and $(NAME) before the shell saw them
  }
  return word + "'";
}

std::string shell_words(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + shell_word(word);
  return text;
}

std::vector<std::string> split_words(std::string_view text, std::string_view place) {
  std::vector<std::string> words;
  bool in_word = false;
  char open = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool separates = open == 0 && std::isspace(static_cast<unsigned char>(c)) != 0;
    if (!separates && !in_word) words.emplace_back();
    in_word = !separates;
    if (separates) continue;
    if (open == 0 ? c == '\'' || c == '"' : c == open) {
      open = open == 0 ? c : '\0';
    } else {
      words.back() += c == '\\' && open != '\'' && i + 1 < text.size() ? text[++i] : c;
    }
  }
  if (open != 0) throw InputError("{}: a quote in {} is never closed. Close it.", place, quote(text));
  return words;
}

}  // namespace bivy::launch
