#include "params/keyed_updater.h"

#include <bit>

namespace bivy::params {

void KeyedUpdater::make_room(int64_t rows) {
  const keyed::Table::Settings& settings = table_.settings();
  if (updater_ && rows <= working_.at(settings.variable.name).rows()) return;
  updater_.reset();
  const Extents shape = {static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(rows, 64))), table_.width()};
  working_[settings.variable.name] = Tensor(DType::Float32, shape);
  for (const std::string& state : settings.states) working_[state] = Tensor(DType::Float32, shape);
  updater_.emplace(model_, optimizer_, working_, backend_);
}

void KeyedUpdater::apply(int64_t step, std::span<const ScaledSlices> parts) {
  const std::string& name = table_.settings().variable.name;
  set_.clear();
  std::vector<Slices> by_position(parts.size());
  std::vector<ScaledSlices> scaled;
  for (const auto& [slices, scale] : parts) {
    if (!slices->ids.contains(name)) continue;
    Slices& own = by_position[scaled.size()];
    own.values[name] = slices->values.at(name);
    own.ids[name] = slices->ids.at(name).clone();
    set_.add(own.ids[name].values<int64_t>(), slices->sightings.at(name).values<int32_t>());
    scaled.push_back({&own, scale});
  }
  make_room(std::ssize(set_.keys()));
  table_.load(set_.keys(), working_);
  updater_->apply(step, scaled);
  table_.store(set_.keys(), set_.sightings(), working_, step);
}

}  // namespace bivy::params
