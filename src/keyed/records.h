#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "keyed/slab_pool.h"

namespace bivy::keyed {

/// A view of what is kept for one key. Its parts are neighbours, so that a lookup misses the cache once.
class Record {
 public:
  static constexpr int64_t kHeaderFloats = 3;

  explicit Record(float* at = nullptr) : at_(at) {}
  explicit operator bool() const { return at_ != nullptr; }

  int64_t key() const { return field<int64_t>(0); }
  /// The last step that had the key. Nothing in a record changes at any other.
  int64_t seen() const { return field<uint32_t>(2); }
  float* values() const { return at_ + kHeaderFloats; }

  void set_key(int64_t key) const { std::memcpy(at_, &key, sizeof key); }
  void set_seen(int64_t step) const {
    const auto narrow = static_cast<uint32_t>(step);
    std::memcpy(at_ + 2, &narrow, sizeof narrow);
  }

 private:
  template <typename T>
  T field(int offset) const {
    T value{};
    std::memcpy(&value, at_ + offset, sizeof value);
    return value;
  }

  float* at_;
};

/// Records of one width, found by key. They lie in slabs with no gaps, and the index holds only their positions.
class Records {
 public:
  /// The most that a record costs beyond its values: its header, and its entry in an index that has just doubled.
  static constexpr int64_t kMostOverhead = 25;

  /// For any number of Records of that width to share.
  static std::shared_ptr<SlabPool> pool_for(int64_t values);

  Records(int64_t values, std::shared_ptr<SlabPool> pool);
  ~Records();
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;

  int64_t size() const { return size_; }
  Record at(int64_t position) const {
    return Record(slabs_[position / kSlabRecords] + ((position % kSlabRecords) * stride_));
  }

  // A find reads the index and then the record. With many keys, call these in turn for all of them first.
  void prefetch_index(int64_t key) const;
  void prefetch_record(int64_t key) const;
  /// Null if there is none. A record stays where it is until one is erased.
  Record find(int64_t key) const;
  /// The key must be new. The values are left unset.
  Record add(int64_t key);
  /// The last record takes its place. Gives whether there was one.
  bool erase(int64_t key);

 private:
  static constexpr int64_t kSlabRecords = 128;
  struct Index;

  void grow_index();

  int64_t stride_;
  int64_t size_ = 0;
  std::shared_ptr<SlabPool> pool_;
  std::vector<float*> slabs_;
  std::unique_ptr<Index> index_;
};

}  // namespace bivy::keyed
