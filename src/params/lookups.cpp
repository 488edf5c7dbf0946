#include "params/lookups.h"

#include <algorithm>

#include "base/text.h"
#include "graph/ops.h"

namespace bivy::params {

Lookups::Lookups(const Layout& layout, const Cut& cut, const std::vector<std::string>& outputs, Backend& backend)
    : layout_(layout), lookups_(cut.lookups_for(outputs)) {
  std::vector<Value> ids;
  ids.reserve(lookups_.size());
  for (const Lookup& lookup : lookups_) ids.push_back(ops::cast(lookup.ids, DType::Int64));
  if (!ids.empty()) ids_of_.emplace(ids, std::vector<Value>(), exec::Environment{backend, no_variables_});
}

const TensorMap& Lookups::find_ids(const TensorMap& batch) {
  if (!ids_of_) return distinct_;
  positions_ = ids_of_->run(batch);  // each id gives way to its position
  std::map<std::string, std::vector<std::pair<int64_t, int64_t*>>> uses;
  for (size_t i = 0; i < lookups_.size(); ++i) {
    positions_[i] = positions_[i].clone();
    auto& of_table = uses[lookups_[i].table];
    for (int64_t& id : positions_[i].values<int64_t>()) of_table.emplace_back(id, &id);
  }
  for (auto& [table, of_table] : uses) {
    std::ranges::sort(of_table, {}, &std::pair<int64_t, int64_t*>::first);
    const int64_t rows = layout_.model().variables().at(table).shape[0];
    const bool is_keyed = layout_.is_keyed(table);
    std::vector<int64_t> ids;
    std::vector<int32_t> sightings;
    for (const auto& [id, place] : of_table) {
      if (!is_keyed && (id < 0 || id >= rows))
        throw InputError("{}: the id {} is outside its {}.", quote(table), id, counted(rows, "row"));
      if (ids.empty() || ids.back() != id) {
        ids.push_back(id);
        sightings.push_back(0);
      }
      ++sightings.back();
      *place = std::ssize(ids) - 1;
    }
    distinct_[table] = Tensor::of({std::ssize(ids)}, ids);
    if (is_keyed) sightings_[table] = Tensor::of({std::ssize(ids)}, sightings);
  }
  return distinct_;
}

const TensorMap& Lookups::feeds(const TensorMap& batch, const TensorMap& pulled) {
  for (const auto& [name, tensor] : batch) feeds_[name] = tensor;
  for (size_t i = 0; i < lookups_.size(); ++i) {
    const Tensor& rows = pulled.at(lookups_[i].table);
    Extents shape = positions_[i].shape();
    shape.insert(shape.end(), rows.shape().begin() + 1, rows.shape().end());
    Tensor& feed = feeds_[lookups_[i].input()];
    if (feed.shape() != shape) feed = Tensor(DType::Float32, shape);
    const int64_t width = row_major_strides(rows.shape())[0];
    const float* from = rows.values<float>().data();
    float* to = feed.values<float>().data();
    for (const int64_t position : positions_[i].values<int64_t>())
      to = std::copy_n(from + (position * width), width, to);
  }
  return feeds_;
}

void Lookups::add_gradient(size_t lookup, const Tensor& gradient, Slices& sums) const {
  const std::string& table = lookups_[lookup].table;
  Extents shape = layout_.model().variables().at(table).shape;
  shape[0] = distinct_.at(table).size();
  sums.ids.emplace(table, distinct_.at(table));
  if (sightings_.contains(table)) sums.sightings.emplace(table, sightings_.at(table));
  float* const rows = sums.values.try_emplace(table, DType::Float32, shape).first->second.values<float>().data();
  const int64_t width = row_major_strides(shape)[0];
  const float* from = gradient.values<float>().data();
  for (const int64_t position : positions_[lookup].values<int64_t>()) {
    float* const to = rows + (position * width);
    std::transform(to, to + width, from, to, std::plus());
    from += width;
  }
}

}  // namespace bivy::params
