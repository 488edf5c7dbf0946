#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace bivy::data {

/// Chooses exactly round(fraction * rows) validation rows: the table is cut into that many equal strata, and one row
/// is drawn from each. A row is known by its index in the whole table.
class Holdout {
 public:
  Holdout(uint64_t seed, int64_t rows, double fraction);

  int64_t valid_rows() const { return valid_rows_; }
  int64_t train_rows() const { return rows_ - valid_rows_; }

  /// How many of the rows below `row` are for validation. `row` may be the row count.
  int64_t valid_before(int64_t row) const;
  bool is_valid(int64_t row) const { return valid_before(row + 1) != valid_before(row); }

  struct Split {
    TensorMap train;
    TensorMap valid;
  };
  /// Divides consecutive rows, the first of which has index `first_row`.
  Split split(const TensorMap& rows, int64_t first_row) const;

 private:
  /// The row drawn from a stratum.
  int64_t pick(int64_t stratum) const;

  uint64_t key_;
  int64_t rows_;
  int64_t valid_rows_;
};

}  // namespace bivy::data
