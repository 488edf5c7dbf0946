#include "params/lookups.h"

#include <algorithm>

#include "base/text.h"
#include "graph/ops.h"

namespace bivy::params {

Lookups::Lookups(const Layout& layout, const Cut& cut, const std::vector<Value>& values, Backend& backend)
    : layout_(layout) {
  const std::vector<int> needed = cut.graph.ancestors(values);
  std::vector<Value> ids;
  for (const Lookup& lookup : cut.lookups) {
    if (!std::ranges::binary_search(needed, lookup.rows.port().node)) continue;
    lookups_.push_back(lookup);
    ids.push_back(ops::cast(lookup.ids, DType::Int64));
  }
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
    std::vector<int64_t> ids;
    for (const auto& [id, place] : of_table) {
      if (id < 0 || id >= rows)
        throw InputError("{}: the id {} is outside its {}.", quote(table), id, counted(rows, "row"));
      if (ids.empty() || ids.back() != id) ids.push_back(id);
      *place = std::ssize(ids) - 1;
    }
    distinct_[table] = Tensor::of({std::ssize(ids)}, ids);
  }
  return distinct_;
}

const TensorMap& Lookups::feeds(const TensorMap& batch, const TensorMap& pulled) {
  for (const auto& [name, tensor] : batch) feeds_[name] = tensor;
  for (size_t i = 0; i < lookups_.size(); ++i) {
    const Tensor& rows = pulled.at(lookups_[i].table);
    Extents shape = positions_[i].shape();
    shape.insert(shape.end(), rows.shape().begin() + 1, rows.shape().end());
    Tensor& feed = feeds_[lookups_[i].rows.node().get<std::string>("name")];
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
