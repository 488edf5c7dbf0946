#include "keyed/records.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/random.h"

namespace bivy::keyed {

struct Records::Index {
  enum class Position : uint32_t {};

  /// Lets a position stand for its record's key.
  struct ByKey {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    int64_t key_of(Position position) const { return records->at(static_cast<int64_t>(position)).key(); }
    static int64_t key_of(int64_t key) { return key; }
    size_t operator()(auto item) const { return mix64(static_cast<uint64_t>(key_of(item))); }
    bool operator()(auto a, auto b) const { return key_of(a) == key_of(b); }

    const Records* records;
  };

  explicit Index(const Records* records) : positions(0, ByKey{records}, ByKey{records}) {}

  absl::flat_hash_set<Position, ByKey, ByKey> positions;
};

Records::Records(int64_t values) : stride_(Record::kHeaderFloats + values), index_(std::make_unique<Index>(this)) {}

Records::~Records() = default;

void Records::prefetch(int64_t key) const { index_->positions.prefetch(key); }

Record Records::find(int64_t key) const {
  const auto found = index_->positions.find(key);
  return found == index_->positions.end() ? Record() : at(static_cast<int64_t>(*found));
}

Record Records::add(int64_t key) {
  if (size_ == std::ssize(slabs_) * kSlabRecords) {
    slabs_.push_back(std::make_unique_for_overwrite<float[]>(kSlabRecords * stride_));  // NOLINT(*-avoid-c-arrays)
  }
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
  if (size_ == (std::ssize(slabs_) - 1) * kSlabRecords) slabs_.pop_back();
  return true;
}

}  // namespace bivy::keyed
