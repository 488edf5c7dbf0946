#include "params/slices.h"

#include <algorithm>
#include <iterator>

namespace bivy::params {
namespace {

Tensor all_ids(const std::string& table, std::span<const ScaledSlices> parts) {
  std::vector<int64_t> ids;
  for (const ScaledSlices& part : parts) {
    std::ranges::copy(part.slices->ids.at(table).values<int64_t>(), std::back_inserter(ids));
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return Tensor::of({std::ssize(ids)}, ids);
}

Tensor sum_of_rows(const std::string& table, std::span<const int64_t> ids, std::span<const ScaledSlices> parts) {
  Extents shape = parts[0].slices->values.at(table).shape();
  shape[0] = std::ssize(ids);
  const Tensor sum(DType::Float32, shape);
  const int64_t width = row_major_strides(shape)[0];
  for (const auto& [slices, scale] : parts) {
    const float* from = slices->values.at(table).values<float>().data();
    for (const int64_t id : slices->ids.at(table).values<int64_t>()) {
      float* const to = sum.values<float>().data() + ((std::ranges::lower_bound(ids, id) - ids.begin()) * width);
      add_scaled({from, from + width}, scale, to);
      from += width;
    }
  }
  return sum;
}

Tensor sum_of_sightings(const std::string& table, std::span<const int64_t> ids, std::span<const ScaledSlices> parts) {
  const Tensor sum(DType::Int32, {std::ssize(ids)});
  for (const ScaledSlices& part : parts) {
    const int32_t* from = part.slices->sightings.at(table).values<int32_t>().data();
    for (const int64_t id : part.slices->ids.at(table).values<int64_t>()) {
      sum.values<int32_t>()[std::ranges::lower_bound(ids, id) - ids.begin()] += *from++;
    }
  }
  return sum;
}

}  // namespace

void add_scaled(std::span<const float> from, double scale, float* to) {
  const auto factor = static_cast<float>(scale);
  for (const float value : from) *to++ += value * factor;
}

Slices sum_of(const Graph& model, std::span<const ScaledSlices> parts) {
  Slices sum;
  if (parts.empty()) return sum;
  for (const auto& [name, first] : parts[0].slices->values) {
    if (parts[0].slices->ids.contains(name)) {
      const Tensor& ids = sum.ids[name] = all_ids(name, parts);
      sum.values[name] = sum_of_rows(name, ids.values<int64_t>(), parts);
      if (parts[0].slices->sightings.contains(name)) {
        sum.sightings[name] = sum_of_sightings(name, ids.values<int64_t>(), parts);
      }
    } else if (model.variables().at(name).role != Variable::Role::Parameter) {
      sum.values[name] = first.clone();
    } else {
      float* const to = (sum.values[name] = Tensor(DType::Float32, first.shape())).values<float>().data();
      for (const auto& [slices, scale] : parts) add_scaled(slices->values.at(name).values<float>(), scale, to);
    }
  }
  return sum;
}

}  // namespace bivy::params
