// Whether a row is new cannot be predicted, so no loop here branches on it. That is why a row gives up when its slot
// has other bytes, and does not try the next.
#include "features/repeats.h"

#include <arrow/array/array_base.h>
#include <arrow/type_traits.h>
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/error.h"

namespace bivy::features {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<uint64_t, 9> kFirstBytes = {
    0, 0xff, 0xffff, 0xff'ffff, 0xffff'ffff, 0xff'ffff'ffff, 0xffff'ffff'ffff, 0xff'ffff'ffff'ffff, UINT64_MAX};
constexpr uint64_t kBeyondAscii = 0x8080'8080'8080'8080;
constexpr size_t kSlotsPerRow = 4;

}  // namespace

bool Repeats::can_search(const arrow::Array& array) {
  const arrow::Type::type type = array.type_id();
  return arrow::is_binary_like(type) || (type != arrow::Type::DICTIONARY && array.type()->byte_width() > 0);
}

void Repeats::search(const arrow::Array& array, int64_t first, int64_t count) {
  BIVY_CHECK(can_search(array) && count > 0 && count <= kMostRows);
  words_.resize(count);
  which_.resize(count);
  const auto match = [&](const auto& bytes_of, const char* end, bool of_one_size) {
    const uint64_t bits = make_words(bytes_of, end);
    match_words();
    // Otherwise the ones that fill a word could be a row's own.
    if (!of_one_size && (bits & kBeyondAscii) != 0) confirm_matches(bytes_of);
  };
  const auto match_heeding_nulls = [&](const auto& bytes_of, const char* end, bool of_one_size) {
    if (array.null_count() == 0) return match(bytes_of, end, of_one_size);
    match([&](size_t row) { return bytes_of(row).substr(0, array.IsNull(first + row) ? 0 : SIZE_MAX); }, end, false);
  };
  const arrow::ArrayData& data = *array.data();
  if (arrow::is_binary_like(array.type_id())) {
    const int32_t* const starts = data.GetValues<int32_t>(1) + first;
    const char* const text = data.GetValues<char>(2, 0);
    match_heeding_nulls([=](size_t row) { return std::string_view(text + starts[row], text + starts[row + 1]); },
                        text + starts[count], false);
  } else {
    const size_t width = array.type()->byte_width();
    const char* const bytes = data.GetValues<char>(1, (data.offset + first) * width);
    match_heeding_nulls([=](size_t row) { return std::string_view(bytes + (row * width), width); },
                        bytes + (count * width), width <= sizeof(uint64_t));
  }
  number_originals();
}

template <typename BytesOf>
uint64_t Repeats::make_words(BytesOf bytes_of, const char* end) {
  uint64_t bits = 0;
  for (size_t row = 0; uint64_t& word : words_) {
    const std::string_view bytes = bytes_of(row++);
    if (bytes.size() > sizeof word) {
      word = XXH3_64bits(bytes.data(), bytes.size());
      bits = UINT64_MAX;
      continue;
    }
    if (end - bytes.data() >= ptrdiff_t{sizeof word}) [[likely]] {
      std::memcpy(&word, bytes.data(), sizeof word);
    } else {
      bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
    }
    bits |= word & kFirstBytes[bytes.size()];
    word |= ~kFirstBytes[bytes.size()];
  }
  return bits;
}

void Repeats::match_words() {
  table_.resize(std::bit_ceil(kSlotsPerRow * words_.size()));
  const uint64_t last_slot = table_.size() - 1;
  // Backwards, so that each slot is left with its first row.
  for (size_t row = words_.size(); row-- > 0;) {
    const uint64_t slot = (((words_[row] ^ (words_[row] >> 29U)) * 0x9e3779b97f4a7c15) >> 50U) & last_slot;
    which_[row] = static_cast<uint16_t>(slot);
    table_[slot] = static_cast<uint16_t>(row);
  }
  for (size_t row = 0; row < words_.size(); ++row) {
    const size_t first = table_[which_[row]];
    which_[row] = static_cast<uint16_t>(row + ((first - row) * (words_[first] == words_[row] ? 1 : 0)));
  }
}

template <typename BytesOf>
void Repeats::confirm_matches(BytesOf bytes_of) {
  for (size_t row = 0; row < which_.size(); ++row) {
    if (which_[row] != row && bytes_of(which_[row]) != bytes_of(row)) which_[row] = static_cast<uint16_t>(row);
  }
}

void Repeats::number_originals() {
  originals_.resize(which_.size());
  size_t found = 0;
  for (size_t row = 0; row < which_.size(); ++row) {
    originals_[found] = static_cast<uint16_t>(row);
    table_[row] = static_cast<uint16_t>(found);
    found += which_[row] == row ? 1 : 0;
  }
  originals_.resize(found);
  for (uint16_t& which : which_) which = table_[which];
}

}  // namespace bivy::features
