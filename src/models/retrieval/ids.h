#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/chunk.h"

namespace arrow {
class Array;
}

namespace bivy::features {
class Column;
}

// The ids of users and items. One is known by its text, so that 7 in Parquet is 7 in CSV, and 007 is another.
namespace bivy::models::retrieval {

/// Takes a bad row's place and fault. Without one, a bad row is an InputError.
using Skip = std::function<void(const std::string&)>;

/// Hands `fault` to `skip`, or throws it.
void reject_row(const std::string& fault, const Skip& skip);

struct IdColumn {
  /// Widens the type to hold ids of `other` too.
  void allow(const std::string& other);
  bool holds_numbers() const { return type != "string" && type != "binary"; }
  /// Of that type. Every id must have been allowed.
  std::shared_ptr<arrow::Array> array_of(std::span<const std::string_view> ids) const;
  /// Each row's id, or an empty one where it is missing. They are allowed.
  std::vector<std::string> read(const data::Chunk& chunk);
  /// The fault of a row that has none.
  std::string missing_in(const data::Chunk& chunk, int64_t row) const;

  std::string name;
  /// Arrow's name for the type that the ids were stored in, and are written in. Empty until one has been seen.
  std::string type;

  /// `read`, for numbers and text.
  std::vector<std::string> read_spelt(const features::Column& column, const data::Chunk& chunk);
};

/// Whole numbers come in their order.
inline bool id_less(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

/// Users fall into this many slots by their ids. A shard is an equal run of slots. Saved models rely on both.
inline constexpr int64_t kSlots = 4096;
int64_t slot_of(std::string_view id);
inline int64_t shard_of(std::string_view id, int64_t shards) { return slot_of(id) * shards / kSlots; }

}  // namespace bivy::models::retrieval
