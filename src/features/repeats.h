#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace arrow {
class Array;
}

namespace bivy::features {

/// Finds rows of an array that have the same bytes as an earlier one. Columns repeat themselves, and this costs far
/// less than working out again what a cell means. It may miss a few.
class Repeats {
 public:
  /// So few that the tables stay in the cache.
  static constexpr int64_t kMostRows = 4096;

  /// Strings, and values of a whole number of bytes.
  static bool can_search(const arrow::Array& array);
  void search(const arrow::Array& array, int64_t first, int64_t count);

  /// The rows that repeat none, in order, counted from `first`.
  std::span<const uint16_t> originals() const { return originals_; }
  /// Each row's position among them.
  std::span<const uint16_t> which() const { return which_; }

 private:
  /// Gives all the bits that the rows' bytes have between them, or all ones if a row was hashed. Up to `end`, it may
  /// read beyond a row's bytes.
  template <typename BytesOf>
  uint64_t make_words(BytesOf bytes_of, const char* end);
  void match_words();
  template <typename BytesOf>
  void confirm_matches(BytesOf bytes_of);
  void number_originals();

  /// Of each row: up to 8 bytes and then ones, or else a hash.
  std::vector<uint64_t> words_;
  /// Of each row: its slot, then its original, and at last that one's position.
  std::vector<uint16_t> which_;
  /// Of each slot, and then of each row.
  std::vector<uint16_t> table_;
  std::vector<uint16_t> originals_;
};

}  // namespace bivy::features
