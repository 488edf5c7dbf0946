#include "keyed/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>
#include <utility>

#include "base/random.h"

namespace bivy::keyed {
namespace {

/// A bucket remembers one removal for this many keys. After more, an increment would save little.
constexpr int64_t kKeysForRemoval = 4;
constexpr int64_t kFewestRemovals = 16;
/// A float counts no further.
constexpr int64_t kMostSightings = int64_t{1} << 24;

/// Of uniform numbers with the initializer's deviation. Normal ones would cost more than all the rest of an admission.
double bound_of(const Initializer& initializer) {
  const auto* normal = std::get_if<init::Normal>(&initializer);
  return normal != nullptr ? std::numbers::sqrt3 * normal->deviation : std::get<init::Uniform>(initializer).bound;
}

std::vector<int64_t> keys_not_seen_since(const Records& records, int64_t step) {
  std::vector<int64_t> keys;
  for (int64_t i = 0; i < records.size(); ++i) {
    if (records.at(i).seen() <= step) keys.push_back(records.at(i).key());
  }
  return keys;
}

/// Those to remove so that at most `most` are left. It leaves some room, so that it is not asked at every step.
std::vector<int64_t> oldest_beyond(const Records& records, int64_t most) {
  if (records.size() <= most) return {};
  // Among keys of one step, the choice must not favour the same ones each time.
  const auto age = [](Record record) {
    return std::pair(record.seen(), random_bits(static_cast<uint64_t>(record.key()), record.seen()));
  };
  std::vector<std::pair<std::pair<int64_t, uint64_t>, int64_t>> by_age(records.size());
  for (int64_t i = 0; i < records.size(); ++i) by_age[i] = {age(records.at(i)), records.at(i).key()};
  std::vector<int64_t> keys(records.size() - most + (most / 16));
  std::ranges::nth_element(by_age, by_age.begin() + std::ssize(keys) - 1);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = by_age[i].second;
  return keys;
}

}  // namespace

Table::Table(Settings settings)
    : settings_(std::move(settings)), stream_(named_stream(settings_.seed, settings_.variable.name)) {
  const std::shared_ptr<SlabPool> for_rows = Records::pool_for(values());
  const std::shared_ptr<SlabPool> for_waiting = Records::pool_for(1);
  for (int64_t i = 0; i < kBuckets; ++i) buckets_.push_back(std::make_unique<Bucket>(values(), for_rows, for_waiting));
}

int64_t Table::size() const {
  int64_t count = 0;
  for (const auto& bucket : buckets_) count += bucket->rows.size();
  return count;
}

// All the finds come first, so that their misses of the cache overlap.
template <typename Visit>
void Table::find_each(std::span<const int64_t> keys, const Visit& visit) const {
  constexpr size_t kRun = 32;
  std::array<Record, kRun> found;
  for (size_t first = 0; first < keys.size(); first += kRun) {
    const std::span run = keys.subspan(first, std::min(kRun, keys.size() - first));
    for (const int64_t key : run) buckets_[bucket_of(key)]->rows.prefetch_index(key);
    for (const int64_t key : run) buckets_[bucket_of(key)]->rows.prefetch_record(key);
    for (size_t i = 0; i < run.size(); ++i) found.at(i) = buckets_[bucket_of(run[i])]->rows.find(run[i]);
    for (size_t i = 0; i < run.size(); ++i) visit(static_cast<int64_t>(first + i), found.at(i));
  }
}

void Table::write_first_value(int64_t key, float* row) const {
  const Initializer& initializer = settings_.variable.initializer;
  if (const auto* fill = std::get_if<init::Fill>(&initializer)) {
    std::fill_n(row, width(), static_cast<float>(fill->value));
    return;
  }
  const auto bound = static_cast<float>(bound_of(initializer));
  const uint64_t stream = random_bits(stream_, static_cast<uint64_t>(key));
  // Sixteen bits are enough for a first value, so each draw gives four.
  constexpr int64_t kPerDraw = 4;
  const float unit = bound / 32768;
  const int64_t length = width();
  for (int64_t first = 0; first < length; first += kPerDraw) {
    const auto draws = std::bit_cast<std::array<int16_t, kPerDraw>>(random_bits(stream, first));
    for (int64_t i = 0; i < std::min(kPerDraw, length - first); ++i) {
      row[first + i] = unit * (static_cast<float>(draws.at(i)) + 0.5F);
    }
  }
}

void Table::write_absent(int64_t key, bool in_training, float* row) const {
  if (in_training && key != kNoKey && settings_.policy.admit_after == 1 && !settings_.is_frozen) {
    write_first_value(key, row);
  } else {
    std::fill_n(row, width(), 0.0F);
  }
}

void Table::read(std::span<const int64_t> keys, bool in_training, float* rows) const {
  const int64_t length = width();
  find_each(keys, [&](int64_t i, Record record) {
    if (record) {
      std::copy_n(record.values(), length, rows + (i * length));
    } else {
      write_absent(keys[i], in_training, rows + (i * length));
    }
  });
}

std::vector<float*> Table::columns_in(const TensorMap& variables) const {
  std::vector<float*> columns = {variables.at(settings_.variable.name).values<float>().data()};
  for (const std::string& name : settings_.states) columns.push_back(variables.at(name).values<float>().data());
  return columns;
}

void Table::load(std::span<const int64_t> keys, const TensorMap& variables) {
  BIVY_CHECK(std::ssize(keys) <= variables.at(settings_.variable.name).rows());
  const std::vector<float*> columns = columns_in(variables);
  const int64_t length = width();
  loaded_.resize(keys.size());
  find_each(keys, [&](int64_t i, Record record) {
    loaded_[i] = record;
    for (int64_t column = 0; column < std::ssize(columns); ++column) {
      float* const to = columns[column] + (i * length);
      if (record) {
        std::copy_n(record.values() + (column * length), length, to);
      } else {
        write_absent(keys[i], /*in_training=*/column == 0, to);
      }
    }
  });
}

bool Table::admits(int64_t key, int32_t sightings, int64_t step) {
  if (key == kNoKey) return false;
  if (settings_.policy.admit_after == 1) return true;
  Records& waiting = buckets_[bucket_of(key)]->waiting;
  Record record = waiting.find(key);
  const int64_t total = sightings + (record ? static_cast<int64_t>(*record.values()) : 0);
  if (total >= std::min(settings_.policy.admit_after, kMostSightings)) {
    waiting.erase(key);
    return true;
  }
  if (!record) record = waiting.add(key);
  *record.values() = static_cast<float>(total);
  record.set_seen(std::max(record.seen(), step));
  return false;
}

void Table::store(std::span<const int64_t> keys, std::span<const int32_t> sightings, const TensorMap& variables,
                  int64_t step) {
  if (settings_.is_frozen) return;
  const std::vector<float*> columns = columns_in(variables);
  const int64_t length = width();
  std::vector<float> first(length);
  BIVY_CHECK(loaded_.size() == keys.size());
  constexpr int64_t kAhead = 16;
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    if (const int64_t coming = row + kAhead; coming < std::ssize(keys) && !loaded_[coming]) {
      buckets_[bucket_of(keys[coming])]->rows.prefetch_index(keys[coming]);
    }
    const int64_t key = keys[row];
    Record record = loaded_[row];
    const bool is_new = !record;
    if (is_new && !admits(key, sightings[row], step)) continue;
    if (is_new) record = buckets_[bucket_of(key)]->rows.add(key);
    // Asynchronous steps come in any order.
    record.set_seen(std::max(record.seen(), step));
    for (float* to = record.values(); const float* column : columns)
      to = std::copy_n(column + (row * length), length, to);
    if (!is_new || settings_.policy.admit_after == 1) continue;
    // The step began from zeros.
    write_first_value(key, first.data());
    std::ranges::transform(first, std::span(record.values(), length), record.values(), std::plus());
  }
  loaded_.clear();
  evict(step);
}

void Table::evict(int64_t step) {
  const auto [admit_after, evict_after, max_bytes] = settings_.policy;
  if (evict_after == 0 && max_bytes == 0) return;
  // The buckets take turns, so that each is searched four times in a key's life.
  const int64_t period = std::max<int64_t>(evict_after / 4, 1);
  const int64_t bytes_to_wait = admit_after > 1 ? max_bytes / 4 : 0;
  const auto most_records = [](int64_t bytes, int64_t floats) {
    const int64_t each =
        (floats * int64_t{sizeof(float)}) + Records::kMostOverhead + (int64_t{sizeof(Removal)} / kKeysForRemoval);
    return std::max<int64_t>(bytes / kBuckets / each, 1);
  };
  for (int64_t number = 0; number < kBuckets; ++number) {
    Bucket& bucket = *buckets_[number];
    if (evict_after > 0 && (step + number) % period == 0) {
      for (Records* records : {&bucket.rows, &bucket.waiting}) {
        remove(bucket, *records, keys_not_seen_since(*records, step - evict_after), step);
      }
    }
    if (max_bytes == 0) continue;
    remove(bucket, bucket.rows, oldest_beyond(bucket.rows, most_records(max_bytes - bytes_to_wait, values())), step);
    remove(bucket, bucket.waiting, oldest_beyond(bucket.waiting, most_records(bytes_to_wait, 1)), step);
  }
}

void Table::remove(Bucket& bucket, Records& records, std::span<const int64_t> keys, int64_t step) {
  if (keys.empty()) return;
  for (const int64_t key : keys) records.erase(key);
  std::vector<Removal>& removals = bucket.removals;
  const int64_t most = std::max((bucket.rows.size() + bucket.waiting.size()) / kKeysForRemoval, kFewestRemovals);
  const int64_t listed = std::min(std::ssize(keys), most);
  if (listed < std::ssize(keys)) removals_known_since_ = std::max(removals_known_since_, step);
  const auto forgotten = removals.begin() + std::max<int64_t>(std::ssize(removals) + listed - most, 0);
  for (auto removal = removals.begin(); removal != forgotten; ++removal) {
    removals_known_since_ = std::max(removals_known_since_, removal->step);
  }
  removals.erase(removals.begin(), forgotten);
  removals.reserve(removals.size() + listed);
  for (const int64_t key : keys.first(listed)) removals.push_back({key, step});
}

}  // namespace bivy::keyed
