#include "features/as_columns.h"

#include <algorithm>
#include <iterator>

#include "features/column_kind.h"

namespace bivy::features {
namespace {

/// `width` columns of a tensor from `first` on: as numbers, or with `as_list`, as one list for each row.
template <typename T>
Tensor part_of(const TensorMap& encoded, const std::string& name, size_t first, int64_t width = 1,
               bool as_list = false) {
  const int64_t rows = encoded.empty() ? 0 : encoded.at(name).rows();
  Tensor part(dtype_of<T>(), as_list ? Extents{rows, width} : Extents{rows});
  if (rows == 0) return part;
  const T* from = encoded.at(name).values<T>().data() + first;
  const int64_t stride = encoded.at(name).shape()[1];
  T* to = part.values<T>().data();
  for (int64_t row = 0; row < rows; ++row) to = std::copy_n(from + (row * stride), width, to);
  return part;
}

}  // namespace

Tensor EncodedColumn::value(int64_t index) const { return part_of<float>(encoded, "values", first_value + index); }
Tensor EncodedColumn::values(int64_t count) const {
  return part_of<float>(encoded, "values", first_value, count, true);
}
Tensor EncodedColumn::id(int64_t index) const { return part_of<int32_t>(encoded, "ids", first_id + index); }
Tensor EncodedColumn::bag(int64_t length) const {
  return part_of<int32_t>(encoded, bag_tensor(first_bag), 0, length, true);
}
Tensor EncodedColumn::keys(int64_t length, bool as_list) const {
  return part_of<int64_t>(encoded, key_tensor(first_keyed), 0, length, as_list);
}

std::vector<data::NewColumn> as_columns(const Preprocessing& preprocessing, const TensorMap& encoded) {
  std::vector<data::NewColumn> columns;
  Layout layout;
  for (const Feature& feature : preprocessing.features) {
    const EncodedColumn own{encoded, layout.values.size(), layout.ids.size(), layout.bags.size(), layout.keys.size()};
    layout.add(feature);
    std::ranges::move(feature.how->as_columns(feature.column, own), std::back_inserter(columns));
  }
  for (const Raw& raw : preprocessing.raw) {
    if (raw.is_label()) continue;
    columns.push_back({raw.column, encoded.empty() ? Tensor(raw.dtype, {0}) : encoded.at(raw.input)});
    if (raw.dimension.empty() || encoded.empty()) continue;
    const std::span<const int32_t> lengths = encoded.at(lengths_tensor(raw.dimension)).values<int32_t>();
    columns.back().lengths.emplace(lengths.begin(), lengths.end());
  }
  return columns;
}

}  // namespace bivy::features
