#pragma once

#include "data/table/table_writer.h"
#include "features/preprocessing.h"

namespace bivy::features {

/// One feature's part of what an Encoder gave. Each function copies some of it, and counts from the feature's own
/// first.
struct EncodedColumn {
  Tensor value(int64_t index) const;
  /// As a list for each row.
  Tensor values(int64_t count) const;
  Tensor id(int64_t index) const;
  Tensor bag(int64_t length) const;
  Tensor keys(int64_t length, bool as_list) const;

  const TensorMap& encoded;
  size_t first_value;
  size_t first_id;
  size_t first_bag;
  size_t first_keyed;
};

/// What an Encoder gave, under names that other tools can use. With no tensors, the columns have no rows.
std::vector<data::NewColumn> as_columns(const Preprocessing& preprocessing, const TensorMap& encoded);

}  // namespace bivy::features
