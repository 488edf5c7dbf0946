#include "params/shard.h"

#include <algorithm>
#include <utility>

#include "nn/layers.h"

namespace bivy::params {
namespace {

std::string best_of(const std::string& name) { return std::string(kBest) + name; }

Tensor rows_of(const Tensor& table, const Tensor& ids) {
  Extents shape = table.shape();
  shape[0] = ids.size();
  Tensor rows(DType::Float32, shape);
  const int64_t width = row_major_strides(shape)[0];
  const float* from = table.values<float>().data();
  float* to = rows.values<float>().data();
  for (const int64_t id : ids.values<int64_t>()) {
    BIVY_CHECK(id >= 0 && id < table.rows());
    to = std::copy_n(from + (id * width), width, to);
  }
  return rows;
}

}  // namespace

Shard::Shard(const Layout& layout, int server, Pacing::Mode mode, const optim::Optimizer& optimizer,
             const Origin& origin, Backend& backend)
    : layout_(layout),
      mode_(mode),
      updater_(layout.model(), optimizer, variables_, backend),
      keyed_({layout.model(), origin.policies, optimizer, origin.seed, layout.buckets_on(server)}),
      clipper_(layout.model(), optimizer),
      applied_through_(origin.step) {
  keyed_.restore(origin.tensors, origin.step);
  for (const std::string& name : layout.tables()) {
    if (keyed_.contains(name)) {
      keyed_updaters_.emplace_back(keyed_.at(name), layout.model(), optimizer, backend);
    } else {
      held_.push_back(name);
    }
  }
  for (const auto& [name, holder] : layout.whole()) {
    if (holder == server) held_.push_back(name);
  }
  for (const auto& [name, source] : origin.tensors) {
    const std::string_view owner = layout.owner_of(name);
    if (std::ranges::count(held_, owner) == 0) continue;
    variables_[name] = layout.tables().contains(owner) ? source.copy(layout.rows_on(owner, server)) : source.copy();
  }
  for (const std::string& name : held_) {
    if (variables_.contains(name)) continue;
    const Variable& variable = layout.model().variables().at(name);
    if (layout.tables().contains(name)) {
      const Range rows = layout.rows_on(name, server);
      variables_[name] = initial_rows(variable, origin.seed, rows.begin, rows.size());
    } else {
      variables_[name] = initial_value(variable, origin.seed);
    }
  }
}

std::vector<ScaledSlices> Shard::scaled(const std::map<int64_t, Pushed>& parts) const {
  double total = 0;
  for (const auto& [number, part] : parts) total += part.weight;
  std::vector<ScaledSlices> counted;
  for (const auto& [number, part] : parts) {
    if (mode_ == Pacing::Mode::Lockstep) {
      counted.push_back({&part.gradients});
    } else if (part.weight != 0) {
      counted.push_back({&part.gradients, part.weight / total});
    }
  }
  return counted;
}

void Shard::apply(int64_t step, std::span<const ScaledSlices> parts) {
  updater_.apply(step, parts);
  for (KeyedUpdater& updater : keyed_updaters_) updater.apply(step, parts);
  applied_later_.insert(step);
  while (applied_later_.erase(applied_through_ + 1) > 0) ++applied_through_;
}

void Shard::settle(int64_t done) {
  if (waiting_.empty() || done <= applied_through_) return;
  if (clipper_.clips_by_norm()) {
    BIVY_CHECK(sum_ && whole_measure_);
    clipper_.clip(*sum_, *whole_measure_);
    const ScaledSlices clipped{&*sum_};
    apply(applied_through_ + 1, {&clipped, 1});
  } else {
    apply(applied_through_ + 1, scaled(waiting_));
  }
  drop_waiting();
}

void Shard::drop_waiting() {
  waiting_.clear();
  sum_.reset();
  whole_measure_.reset();
}

TensorMap Shard::measure(int64_t step) {
  if (!waiting_.empty() && step > applied_through_ && !sum_) {
    sum_ = sum_of(layout_.model(), scaled(waiting_));
    measure_ = clipper_.measure(*sum_);
  }
  return measure_;
}

void Shard::set_measure(int64_t step, TensorMap whole) {
  if (!waiting_.empty() && step > applied_through_) whole_measure_ = std::move(whole);
}

void Shard::push(const Ticket& ticket, double weight, Slices gradients) {
  settle(ticket.step - 1);
  if (ticket.step <= applied_through_ || applied_later_.contains(ticket.step)) return;
  if (mode_ == Pacing::Mode::Async) {
    const ScaledSlices own{&gradients};
    apply(ticket.step, {&own, weight == 0 ? 0U : 1U});
    return;
  }
  BIVY_CHECK(ticket.step == applied_through_ + 1);
  if (std::exchange(of_last_group_, false)) drop_waiting();
  waiting_.insert({ticket.part, {weight, std::move(gradients)}});
}

const Tensor& Shard::read(const std::string& name, Reading reading) const {
  if (reading == Reading::Best && variables_.contains(best_of(name))) return variables_.at(best_of(name));
  // An average of no steps is still empty.
  return reading == Reading::Live || applied_through_ == 0 ? variables_.at(name) : optim::weight_in(variables_, name);
}

TensorMap Shard::pull(const TensorMap& ids, bool with_whole, Reading reading) const {
  TensorMap values;
  for (const auto& [name, keys] : ids) {
    if (!keyed_.contains(name)) continue;
    const keyed::Table& table = keyed_.at(name);
    const Tensor& rows = values[name] = Tensor(DType::Float32, {keys.size(), table.width()});
    table.read(keys.values<int64_t>(), /*in_training=*/reading == Reading::Live, rows.values<float>().data());
  }
  for (const std::string& name : held_) {
    if (ids.contains(name)) values[name] = rows_of(read(name, reading), ids.at(name));
    if (with_whole && !layout_.tables().contains(name)) values[name] = read(name, reading).clone();
  }
  return values;
}

void Shard::keep_best(int64_t step) {
  if (step <= best_step_) return;
  best_step_ = step;
  keyed_.keep_best(step);
  for (const std::string& name : held_) {
    variables_.erase(best_of(name));
    variables_[best_of(name)] = read(name, Reading::Saved).clone();
  }
}

TensorMap Shard::tensors() const {
  TensorMap all = variables_;
  all.erase(nn::kStepCount);
  return all;
}

}  // namespace bivy::params
