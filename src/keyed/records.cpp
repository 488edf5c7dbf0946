#include "keyed/records.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/random.h"

namespace bivy::keyed {

struct Records::Index {
  static constexpr int64_t kFloatsInLine = 16;

  enum class Position : uint32_t {};

  /// A key that equals no record. Looking for it prefetches those that the index takes for likely matches.
  struct Hint {
    int64_t key;
  };

  /// Lets a position stand for its record's key.
  struct ByKey {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    int64_t key_of(Position position) const { return records->at(static_cast<int64_t>(position)).key(); }
    static int64_t key_of(int64_t key) { return key; }
    static int64_t key_of(Hint hint) { return hint.key; }
    size_t operator()(auto item) const { return mix64(static_cast<uint64_t>(key_of(item))); }
    bool operator()(auto a, auto b) const { return key_of(a) == key_of(b); }
    bool operator()(Position position, Hint /*hint*/) const {
      const float* const first = records->at(static_cast<int64_t>(position)).values() - Record::kHeaderFloats;
      __builtin_prefetch(first);
      __builtin_prefetch(first + std::min(records->stride_ - 1, kFloatsInLine));
      return false;
    }

    const Records* records;
  };

  explicit Index(const Records* records) : positions(0, ByKey{records}, ByKey{records}) {}

  absl::flat_hash_set<Position, ByKey, ByKey> positions;
};

std::shared_ptr<SlabPool> Records::pool_for(int64_t values) {
  return std::make_shared<SlabPool>(kSlabRecords * (Record::kHeaderFloats + values));
}

Records::Records(int64_t values, std::shared_ptr<SlabPool> pool)
    : stride_(Record::kHeaderFloats + values), pool_(std::move(pool)), index_(std::make_unique<Index>(this)) {}

Records::~Records() = default;

void Records::prefetch_index(int64_t key) const { index_->positions.prefetch(key); }

void Records::prefetch_record(int64_t key) const { std::ignore = index_->positions.contains(Index::Hint{key}); }

Record Records::find(int64_t key) const {
  const auto found = index_->positions.find(key);
  return found == index_->positions.end() ? Record() : at(static_cast<int64_t>(*found));
}

// Left to itself, the set would read the records in its own order, and miss the cache for each.
void Records::grow_index() {
  index_ = std::make_unique<Index>(this);
  index_->positions.reserve(size_ + (size_ / 2));
  constexpr int64_t kAhead = 16;
  for (int64_t position = 0; position < size_; ++position) {
    prefetch_index(at(std::min(position + kAhead, size_ - 1)).key());
    index_->positions.insert(static_cast<Index::Position>(position));
  }
}

Record Records::add(int64_t key) {
  // Abseil's sets grow when they are 7/8 full.
  const bool is_full = size_ >= kSlabRecords && std::cmp_greater_equal(size_, index_->positions.capacity() * 7 / 8);
  if (is_full) grow_index();
  if (size_ == std::ssize(slabs_) * kSlabRecords) slabs_.push_back(pool_->take());
  const Record record = at(size_);
  record.set_key(key);
  record.set_seen(0);
  index_->positions.insert(static_cast<Index::Position>(size_++));
  return record;
}

bool Records::erase(int64_t key) {
  const auto found = index_->positions.find(key);
  if (found == index_->positions.end()) return false;
  const Index::Position gap = *found;
  index_->positions.erase(found);
  if (static_cast<int64_t>(gap) != --size_) {
    const Record last = at(size_);
    index_->positions.erase(last.key());
    std::copy_n(last.values() - Record::kHeaderFloats, stride_,
                at(static_cast<int64_t>(gap)).values() - Record::kHeaderFloats);
    index_->positions.insert(gap);
  }
  if (size_ == (std::ssize(slabs_) - 1) * kSlabRecords) {
    pool_->give_back(slabs_.back());
    slabs_.pop_back();
  }
  return true;
}

}  // namespace bivy::keyed
