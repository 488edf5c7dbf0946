#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>

#include "models/swivel/source.h"

namespace bivy::models::swivel {

/// How often each word occurs, or the sum of each row and column of a matrix.
class Census {
 public:
  Census() = default;
  Census(const Source& source, size_t piece, const std::function<void()>& check_in);

  std::string to_bytes() const;
  void merge(std::string_view bytes);

  /// The commonest first. Rows and columns share one vocabulary if they have the same names.
  Vocabulary vocabulary(double least_count, int64_t most_words) const;

 private:
  using Totals = absl::flat_hash_map<std::string, double>;

  std::array<Totals, 2> totals_;
};

/// Counts the cells of the matrix, a piece at a time, in bounded memory.
class PairCounter {
 public:
  PairCounter(Source source, const Vocabulary& vocabulary, const Grid& grid, int64_t window, std::string cache);

  /// Gives the names of the spills that it has written. Safe to call from many threads.
  std::vector<std::string> count(size_t piece, const std::function<void()>& check_in) const;

 private:
  using Ids = absl::flat_hash_map<std::string, uint32_t>;
  using Spill = absl::FunctionRef<void(std::span<const Count>)>;

  void count_text(size_t piece, const std::function<void()>& check_in, Spill spill) const;
  void count_entries(size_t piece, const std::function<void()>& check_in, Spill spill) const;

  Source source_;
  Ids row_ids_;
  Ids column_ids_;
  Grid grid_;
  int64_t window_;
  std::string cache_;
};

}  // namespace bivy::models::swivel
