#include "features/as_columns.h"

#include <fmt/format.h>

#include "data/text_stream.h"

namespace bivy::features {
namespace {

/// `width` columns of a tensor from `first` on: as numbers, or with `as_list`, as one list for each row.
template <typename T>
Tensor strip(const TensorMap& encoded, const std::string& name, size_t first, int64_t width = 1, bool as_list = false) {
  const int64_t rows = encoded.empty() ? 0 : encoded.at(name).rows();
  Tensor part(dtype_of<T>(), as_list ? Extents{rows, width} : Extents{rows});
  if (rows == 0) return part;
  const T* from = encoded.at(name).values<T>().data() + first;
  const int64_t stride = encoded.at(name).shape()[1];
  T* to = part.values<T>().data();
  for (int64_t row = 0; row < rows; ++row) to = std::copy_n(from + (row * stride), width, to);
  return part;
}

std::string one_hot_name(const std::string& column, const CategoryFeature& category, int32_t id) {
  if (id < CategoryFeature::kFirstValueId) return column + (id == CategoryFeature::kRareId ? ":rare" : ":missing");
  const auto position = static_cast<size_t>(id - CategoryFeature::kFirstValueId);
  if (position >= category.vocabulary.size())
    return fmt::format("{}:bucket{}", column, position - category.vocabulary.size());
  return column + "=" + data::as_utf8(category.vocabulary[position]);
}

}  // namespace

std::vector<data::NewColumn> as_columns(const Preprocessing& preprocessing, const TensorMap& encoded) {
  std::vector<data::NewColumn> columns;
  Layout layout;
  for (const Feature& feature : preprocessing.features) {
    const std::string& name = feature.column;
    const size_t value = layout.values.size();
    const size_t id = layout.ids.size();
    layout.add(feature);
    const auto* category = std::get_if<CategoryFeature>(&feature.how);
    if (const auto* bag = std::get_if<BagFeature>(&feature.how)) {
      columns.push_back(
          {name, strip<int32_t>(encoded, bag_tensor(layout.bags.size() - 1), 0, bag->length, /*as_list=*/true)});
    } else if (category == nullptr) {
      const auto* vector = std::get_if<VectorFeature>(&feature.how);
      columns.push_back(
          {name, strip<float>(encoded, "values", value, vector != nullptr ? vector->length : 1, vector != nullptr)});
      if (layout.values.back().role == Layout::ValueRole::Flag) {
        columns.push_back({name + ":missing", strip<float>(encoded, "values", layout.values.size() - 1)});
      }
    } else if (category->one_hot) {
      for (int32_t i = 0; i < category->size(); ++i)
        columns.push_back({one_hot_name(name, *category, i), strip<float>(encoded, "values", value + i)});
    } else {
      columns.push_back({name, strip<int32_t>(encoded, "ids", id)});
    }
    const auto* date = std::get_if<DateFeature>(&feature.how);
    for (size_t i = 0; date != nullptr && i < date->calendar.size(); ++i) {
      columns.push_back({fmt::format("{}:{}", name, kCalendarNames.at(static_cast<size_t>(date->calendar[i]))),
                         strip<int32_t>(encoded, "ids", id + i)});
    }
  }
  for (const Raw& raw : preprocessing.raw) {
    if (!raw.is_label())
      columns.push_back({raw.column, encoded.empty() ? Tensor(raw.dtype, {0}) : encoded.at(raw.input)});
  }
  return columns;
}

}  // namespace bivy::features
