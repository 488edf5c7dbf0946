#include "features/tokenizer.h"

#include <array>

#include "base/crate.h"
#include "base/error.h"

namespace bivy::features {
namespace {

/// As in rust/tokenizers/src/lib.rs.
struct TokenizersLibrary {
  struct Text {
    explicit Text(std::string_view text) : start(text.data()), size(text.size()) {}  // NOLINT(*-stringview-data-usage)

    const char* start;
    size_t size;
  };
  using Reason = std::array<char, 256>;
  using Open = void*(Text definition, size_t longest, bool is_pair, Reason& reason);
  using Close = void(void* tokenizer);
  using Encode = ptrdiff_t(const void* tokenizer, Text first, const Text* second, int32_t* out, Reason& reason);

  static const TokenizersLibrary& get() {
    static const TokenizersLibrary kLibrary;
    return kLibrary;
  }

  Crate crate{"tokenizers"};
  Open* open = crate.function<Open>("bivy_tokenizer_open");
  Close* close = crate.function<Close>("bivy_tokenizer_close");
  Encode* encode = crate.function<Encode>("bivy_tokenizer_encode");
};

}  // namespace

Tokenizer::Tokenizer(std::string_view definition, int64_t longest, bool is_pair) {
  const TokenizersLibrary& library = TokenizersLibrary::get();
  TokenizersLibrary::Reason reason{};
  void* const opened = library.open(TokenizersLibrary::Text(definition), longest, is_pair, reason);
  if (opened == nullptr) throw InputError("the model's tokenizer cannot be used: {}.", reason.data());
  handle_.reset(opened, library.close);
}

int32_t Tokenizer::encode(std::string_view first, std::optional<std::string_view> second,
                          std::span<int32_t> out) const {
  TokenizersLibrary::Reason reason{};
  const TokenizersLibrary::Text other(second.value_or(""));
  const ptrdiff_t count = TokenizersLibrary::get().encode(handle_.get(), TokenizersLibrary::Text(first),
                                                          second ? &other : nullptr, out.data(), reason);
  if (count < 0) throw InputError("the tokenizer cannot read it: {}.", reason.data());
  return static_cast<int32_t>(count);
}

}  // namespace bivy::features
