#include "data/holdout.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/random.h"

namespace bivy::data {
namespace {

__extension__ using Wide = __int128;

Tensor take_rows(const Tensor& from, const std::vector<int64_t>& rows) {
  Extents shape = from.shape();
  shape[0] = std::ssize(rows);
  Tensor taken(from.dtype(), std::move(shape));
  const size_t row_bytes = from.bytes().size() / std::max<int64_t>(from.rows(), 1);
  std::byte* into = taken.bytes().data();
  for (const int64_t row : rows) into = std::copy_n(from.bytes().data() + (row * row_bytes), row_bytes, into);
  return taken;
}

}  // namespace

Holdout::Holdout(uint64_t seed, int64_t rows, double fraction)
    : key_(named_stream(seed, "holdout")),
      rows_(rows),
      valid_rows_(std::llround(fraction * static_cast<double>(rows))) {
  BIVY_CHECK(fraction >= 0 && fraction <= 1 && valid_rows_ >= 0 && valid_rows_ <= rows);
}

int64_t Holdout::pick(int64_t stratum) const {
  const auto start = [&](int64_t index) { return static_cast<int64_t>(Wide{index} * rows_ / valid_rows_); };
  return start(stratum) + static_cast<int64_t>(random_below(key_, stratum, start(stratum + 1) - start(stratum)));
}

int64_t Holdout::valid_before(int64_t row) const {
  BIVY_CHECK(row >= 0 && row <= rows_);
  if (row == rows_ || valid_rows_ == 0) return valid_rows_;
  // The last stratum that starts at or before the row.
  const auto stratum = static_cast<int64_t>(((Wide{row + 1} * valid_rows_) - 1) / rows_);
  return stratum + (pick(stratum) < row ? 1 : 0);
}

Holdout::Split Holdout::split(const TensorMap& rows, int64_t first_row) const {
  BIVY_CHECK(!rows.empty());
  const int64_t count = rows.begin()->second.rows();
  std::vector<int64_t> valid;
  const int64_t end = valid_before(first_row + count);
  for (int64_t stratum = valid_before(first_row); stratum < end; ++stratum) valid.push_back(pick(stratum) - first_row);

  std::vector<int64_t> train;
  auto next_valid = valid.begin();
  for (int64_t row = 0; row < count; ++row) {
    if (next_valid != valid.end() && *next_valid == row) {
      ++next_valid;
    } else {
      train.push_back(row);
    }
  }

  Split split;
  for (const auto& [name, tensor] : rows) {
    BIVY_CHECK(tensor.rows() == count);
    split.train[name] = take_rows(tensor, train);
    split.valid[name] = take_rows(tensor, valid);
  }
  return split;
}

}  // namespace bivy::data
