#include "train/step/pooled_batches.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/random.h"
#include "features/objective.h"
#include "models/forward.h"

namespace bivy::train {
namespace {

using Arrangement = PooledBatches::Arrangement;

// A resumed run relies on these, as it does on the order.
int64_t steps_in_pool(Arrangement arrangement, int64_t bytes_of_batch) {
  constexpr int64_t kMostStepsByLength = 50;
  constexpr int64_t kMostBytes = int64_t{128} << 20;
  const int64_t most = std::max<int64_t>(kMostBytes / bytes_of_batch, 1);
  if (arrangement == Arrangement::ByGroup) return most;
  return arrangement == Arrangement::ByLength ? std::min(most, kMostStepsByLength) : 1;
}

/// A group's rows are neighbours in the table, so they are read in its own order.
data::OrderSettings order_to_read(data::OrderSettings order, Arrangement arrangement) {
  order.shuffle = order.shuffle && arrangement != Arrangement::ByGroup;
  return order;
}

void number_groups(std::span<int64_t> keys) {
  std::map<int64_t, int64_t> numbers;
  for (int64_t& key : keys) key = numbers.try_emplace(key, std::ssize(numbers)).first->second;
}

}  // namespace

PooledBatches::PooledBatches(models::VaryingLengths lengths, data::Cache cache, const data::OrderSettings& order,
                             Arrangement arrangement)
    : lengths_(std::move(lengths)),
      arrangement_(arrangement),
      order_(order),
      layout_(cache.layout()),
      rows_(cache.rows()),
      steps_per_pool_(steps_in_pool(arrangement, order.batch * layout_.row_bytes())),
      gatherer_(std::move(cache), order_to_read(order, arrangement)) {}

// An epoch's short last batch is a pool by itself.
Range PooledBatches::pool_of(int64_t step) const {
  const int64_t whole_steps = rows_ / order_.batch;
  if (step >= whole_steps) return {step, step + 1};
  const int64_t first = step / steps_per_pool_ * steps_per_pool_;
  return {first, std::min(first + steps_per_pool_, whole_steps)};
}

// Strides of about the golden ratio spread any run of steps evenly over the table.
int64_t PooledBatches::source_of(int64_t epoch, int64_t step) const {
  const int64_t whole_steps = rows_ / order_.batch;
  if (arrangement_ != Arrangement::ByGroup || step >= whole_steps) return step;
  int64_t stride = whole_steps * 618 / 1000;
  while (std::gcd(stride, whole_steps) != 1) ++stride;
  const auto first = static_cast<int64_t>(random_below(named_stream(order_.seed, "pools"), epoch, whole_steps));
  return (first + (step * stride)) % whole_steps;
}

void PooledBatches::fill_pool(int64_t epoch, Range steps) {
  pool_start_ = {-1, -1};  // in case reading fails
  const int64_t batch = data::positions_of(steps.begin, rows_, order_.batch).size();
  pool_ = layout_.allocate(steps.size() * batch);
  for (int64_t i = 0; i < steps.size(); ++i) {
    gatherer_.gather(epoch, data::positions_of(source_of(epoch, steps.begin + i), rows_, order_.batch), {0, batch},
                     models::slice_rows(pool_, i * batch, batch));
  }
  dealt_.resize(steps.size() * batch);
  std::iota(dealt_.begin(), dealt_.end(), 0);
  const uint64_t key = random_bits(random_bits(named_stream(order_.seed, "arrangement"), epoch), steps.begin);
  if (steps.size() > 1 && arrangement_ == Arrangement::ByLength) deal_by_length(key, batch);
  if (steps.size() > 1 && arrangement_ == Arrangement::ByGroup) deal_by_group(key, steps.size());
  pool_start_ = {epoch, steps.begin};
}

void PooledBatches::deal_by_length(uint64_t key, int64_t batch) {
  dealt_ = lengths_.longest_first(pool_);
  const auto start_of = [&](int64_t step) { return dealt_.begin() + (step * batch); };
  for (int64_t step = (std::ssize(dealt_) / batch) - 1; step > 0; --step) {
    const auto other = static_cast<int64_t>(random_below(key, step, step + 1));
    if (other != step) std::swap_ranges(start_of(other), start_of(other + 1), start_of(step));
  }
}

void PooledBatches::deal_by_group(uint64_t key, int64_t steps) {
  const std::span<const int64_t> groups = pool_.at(features::kGroup).values<int64_t>();
  const auto count_runs = [&] {
    int64_t runs = 1;
    for (size_t i = 1; i < dealt_.size(); ++i) runs += groups[dealt_[i]] != groups[dealt_[i - 1]] ? 1 : 0;
    return runs;
  };
  const int64_t runs = count_runs();
  std::ranges::stable_sort(dealt_, {}, [&](int64_t row) { return random_bits(key, groups[row]); });
  const bool holds_all = steps_per_pool_ >= rows_ / order_.batch;
  // The end of each step's rows may cut a group in two.
  if (!holds_all && runs > count_runs() + steps) {
    throw InputError(
        "--group: the rows of a group lie apart, and the table is too large to gather them. Sort it by that column.");
  }
}

data::Batch PooledBatches::batch(data::Cursor at, const BatchPartition& partition, int rank) {
  const Range steps = pool_of(at.step);
  if (pool_start_.epoch != at.epoch || pool_start_.step != steps.begin) fill_pool(at.epoch, steps);
  const int64_t count = std::ssize(dealt_) / steps.size();
  const TensorMap whole = models::take_rows(pool_, std::span(dealt_).subspan((at.step - steps.begin) * count, count));
  if (const auto groups = whole.find(features::kGroup); groups != whole.end() && lengths_.empty()) {
    number_groups(groups->second.values<int64_t>());
  }
  const Range share = partition.share(count, rank);
  return {lengths_.trimmed(models::slice_rows(whole, share.begin, share.size()),
                           lengths_.to_fit(whole, models::VaryingLengths::Fit::Close)),
          count, share.begin, at, at.step + 1 == data::steps_per_epoch(rows_, order_.batch)};
}

}  // namespace bivy::train
