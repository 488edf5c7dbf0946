// A Table's way into and out of segments.
#include <algorithm>

#include "keyed/table.h"

namespace bivy::keyed {
namespace {

using Listed = std::vector<std::pair<int64_t, Record>>;

/// Adds the records that have changed, by rising key.
void list_changed(const Records& records, std::optional<int64_t> since, Listed& listed) {
  const int64_t before = std::ssize(listed);
  for (int64_t i = 0; i < records.size(); ++i) {
    const Record record = records.at(i);
    if (record.seen() > since.value_or(-1)) listed.emplace_back(record.key(), record);
  }
  std::ranges::sort(listed.begin() + before, listed.end(), {}, &Listed::value_type::first);
}

Tensor keys_of(const Listed& listed) {
  const Tensor keys(DType::Int64, {std::ssize(listed)});
  std::ranges::transform(listed, keys.values<int64_t>().begin(), &Listed::value_type::first);
  return keys;
}

Tensor seen_of(const Listed& listed) {
  const Tensor seen(DType::Int32, {std::ssize(listed)});
  std::ranges::transform(listed, seen.values<int32_t>().begin(),
                         [](const auto& entry) { return static_cast<int32_t>(entry.second.seen()); });
  return seen;
}

Tensor values_of(const Listed& listed, Range which) {
  const Tensor values(DType::Float32, {std::ssize(listed), which.size()});
  float* to = values.values<float>().data();
  for (const auto& [key, record] : listed) to = std::copy_n(record.values() + which.begin, which.size(), to);
  return values;
}

/// Empty if the segment lacks that part.
template <typename T>
std::span<const T> part_of(const TensorMap& segment, const char* name) {
  const auto found = segment.find(name);
  return found == segment.end() ? std::span<const T>() : found->second.values<T>();
}

/// Gives the record of key number `i` the step that `seen` has for it.
Record put(Records& records, int64_t key, std::span<const int32_t> seen, int64_t i) {
  Record record = records.find(key);
  if (!record) record = records.add(key);
  record.set_seen(seen.empty() ? 0 : static_cast<uint32_t>(seen[i]));
  return record;
}

}  // namespace

bool Table::can_tell_changes(int64_t since) const { return since >= removals_known_since_; }

int64_t Table::count_changes(int64_t bucket, std::optional<int64_t> since) const {
  const Bucket& own = *buckets_[bucket];
  if (!since) return own.rows.size() + own.waiting.size();
  int64_t count = std::ranges::count_if(own.removals, [&](const Removal& removal) { return removal.step > *since; });
  for (const Records* records : {&own.rows, &own.waiting}) {
    for (int64_t i = 0; i < records->size(); ++i) count += records->at(i).seen() > *since ? 1 : 0;
  }
  return count;
}

int64_t Table::bytes_of_change() const { return (Record::kHeaderFloats + values()) * int64_t{sizeof(float)}; }

TensorMap Table::changes(Range buckets, std::optional<int64_t> since) const {
  Listed rows;
  Listed waiting;
  std::vector<int64_t> removed;
  for (int64_t number = buckets.begin; number < buckets.end; ++number) {
    const Bucket& bucket = *buckets_[number];
    list_changed(bucket.rows, since, rows);
    list_changed(bucket.waiting, since, waiting);
    for (const auto& [key, step] : bucket.removals) {
      if (since && step > *since) removed.push_back(key);
    }
  }
  std::ranges::sort(removed);
  removed.erase(std::ranges::unique(removed).begin(), removed.end());
  TensorMap parts = {{kRows, values_of(rows, {0, width()})},
                     {kRemoved, Tensor::of({std::ssize(removed)}, removed)},
                     {kState, values_of(rows, {width(), values()})},
                     {kSeen, seen_of(rows)},
                     {kWaitingKeys, keys_of(waiting)},
                     {kSightings, values_of(waiting, {0, 1})},
                     {kWaitingSeen, seen_of(waiting)}};
  std::erase_if(parts, [](const auto& part) { return part.second.size() == 0; });
  parts[kKeys] = keys_of(rows);
  return parts;
}

void Table::apply(const TensorMap& segment, Range buckets, int64_t step) {
  const auto for_each_own = [&](const char* part, const auto& visit) {
    for (int64_t i = 0; const int64_t key : part_of<int64_t>(segment, part)) {
      if (bucket_of(key) >= buckets.begin && bucket_of(key) < buckets.end) visit(*buckets_[bucket_of(key)], key, i);
      ++i;
    }
  };
  for_each_own(kRemoved, [](Bucket& bucket, int64_t key, int64_t /*i*/) {
    if (!bucket.rows.erase(key)) bucket.waiting.erase(key);
  });

  const std::span rows = part_of<float>(segment, kRows);
  const std::span state = part_of<float>(segment, kState);
  const std::span seen = part_of<int32_t>(segment, kSeen);
  const int64_t of_state = values() - width();
  const bool has_state = std::ssize(state) * width() == std::ssize(rows) * of_state;
  for_each_own(kKeys, [&](Bucket& bucket, int64_t key, int64_t i) {
    bucket.waiting.erase(key);
    float* const after_row =
        std::ranges::copy(rows.subspan(i * width(), width()), put(bucket.rows, key, seen, i).values()).out;
    if (has_state) {
      std::ranges::copy(state.subspan(i * of_state, of_state), after_row);
    } else {
      std::fill_n(after_row, of_state, 0.0F);
    }
  });

  const std::span sightings = part_of<float>(segment, kSightings);
  const std::span waiting_seen = part_of<int32_t>(segment, kWaitingSeen);
  for_each_own(kWaitingKeys, [&](Bucket& bucket, int64_t key, int64_t i) {
    *put(bucket.waiting, key, waiting_seen, i).values() = sightings[i];
  });
  removals_known_since_ = std::max(removals_known_since_, step);
}

Table Table::copy_of_rows() const {
  Settings settings = settings_;
  settings.states.clear();
  Table copy(std::move(settings));
  copy.removals_known_since_ = removals_known_since_;
  for (int64_t number = 0; number < kBuckets; ++number) {
    const Records& rows = buckets_[number]->rows;
    copy.buckets_[number]->removals = buckets_[number]->removals;
    for (int64_t i = 0; i < rows.size(); ++i) {
      const Record record = copy.buckets_[number]->rows.add(rows.at(i).key());
      record.set_seen(rows.at(i).seen());
      std::copy_n(rows.at(i).values(), width(), record.values());
    }
  }
  return copy;
}

}  // namespace bivy::keyed
