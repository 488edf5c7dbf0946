#include "train/step/strategy/served_gradients.h"

#include <array>

#include "nn/batch_parts.h"

namespace bivy::train {
namespace {

// Rows that are pulled from servers, and their gradients, lie outside the arena.
size_t room_in(const MemoryBudget& memory) { return std::max<int64_t>(memory.room(), 0) / 4 * 3; }

}  // namespace

ServedGradients::ServedGradients(const Strategy::Setting& setting, TensorMap& variables, net::Group* group)
    : served_(*setting.served),
      variables_(variables),
      group_(group),
      parts_(setting.settings.parts),
      backward_(served_.layout, served_.cut, setting.settings.optimizer,
                {setting.backend,
                 variables,
                 group,
                 {.most_arena_bytes = room_in(setting.settings.memory)},
                 group == nullptr ? Numerics() : setting.settings.numerics}) {}

params::Contribution ServedGradients::run_part(const BatchPart& part, int64_t done, bool is_first,
                                               exec::Profile* profile) {
  TensorMap pulled;
  exec::profiled(profile, exec::Profile::Kind::Network, "pull",
                 [&] { pulled = served_.client.pull(done, backward_.find_ids(part.rows), /*with_whole=*/is_first); });
  for (const auto& [name, server] : served_.layout.whole()) {
    if (is_first) variables_[name] = pulled.at(name);
  }
  return backward_.run(part.rows, pulled, part.global_rows, profile);
}

params::Contribution ServedGradients::run(const data::Batch& batch, int64_t done, exec::Profile* profile) {
  // Without a group, this worker's rows are run as a batch of their own.
  const int64_t rows = group_ == nullptr ? batch.rows.begin()->second.rows() : batch.global_rows;
  const int64_t first_row = group_ == nullptr ? batch.first_row : 0;
  const std::vector<BatchPart> parts = group_ == nullptr
                                           ? parts_of(batch.rows, rows, BatchPartition(), 0, parts_)
                                           : parts_of(batch.rows, rows, group_->partition(), group_->rank(), parts_);
  passes_ = std::ssize(parts);
  params::Contribution total;
  for (const BatchPart& part : parts) {
    const auto& declared = served_.cut.graph.variables();
    if (declared.contains(optim::kFirstRow)) {
      variables_[optim::kFirstRow] = Tensor::of<int64_t>({}, {first_row + part.shift});
    }
    if (declared.contains(optim::kAllRows)) {
      variables_[optim::kAllRows] = Tensor::scalar(DType::Float32, static_cast<double>(batch.global_rows));
    }
    params::Contribution one = run_part(part, done, &part == parts.data(), profile);
    if (parts.size() == 1) return one;
    if (one.weight == 0) continue;
    const double share = one.weight / (total.weight + one.weight);
    const std::array both = {params::ScaledSlices{&one.slices, share}, params::ScaledSlices{&total.slices, 1 - share}};
    total = {.loss = total.loss + (share * (one.loss - total.loss)),
             .weight = total.weight + one.weight,
             .slices = params::sum_of(served_.layout.model(), std::span(both).first(total.weight == 0 ? 1 : 2))};
  }
  return total;
}

StepCost ServedGradients::cost() const {
  return cost_of(variables_, backward_.plan(), passes_, group_ == nullptr ? 1 : group_->size());
}

}  // namespace bivy::train
