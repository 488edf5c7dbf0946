#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace bivy::features {

/// Hugging Face's own tokenizers (rust/tokenizers). Safe to use from many threads.
class Tokenizer {
 public:
  /// `definition` is the contents of a tokenizer.json. A text, or a pair, is truncated to `longest` tokens.
  Tokenizer(std::string_view definition, int64_t longest, bool is_pair);

  /// Writes an id for each token, special ones included, and for a pair an id and a type. Gives the number of tokens.
  /// `out` has room for the most.
  int32_t encode(std::string_view first, std::optional<std::string_view> second, std::span<int32_t> out) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace bivy::features
