#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "features/readings.h"
#include "features/settings.h"
#include "models/retrieval/ids.h"

// What puts each user's events in order. Only the whole log can tell, so each piece gathers evidence, which is merged.
namespace bivy::models::retrieval {

/// A time may be a number or a date, and either may have two readings.
class TimeEvidence {
 public:
  /// Each row's readings. A row may have none.
  std::vector<features::Readings> read(const data::Chunk& chunk, const std::string& column);
  static std::string fault_in(const data::Chunk& chunk, const std::string& column, int64_t row);

  Json to_json() const;
  void merge(const Json& later);
  /// Which reading holds for all rows. If none does, or two may, that is an InputError.
  size_t reading(const std::string& column, const features::ColumnSettings& given) const;

 private:
  enum Finding : uint8_t { Number, Date, LacksFirst, LacksSecond, ReadingsDiffer, Findings };

  /// For each, the start of a message about the first cell that showed it, or nothing.
  std::array<std::string, Findings> first_;
};

/// For a log without times: whether its rows have been sorted by item, so that their order says nothing.
class SortingEvidence {
 public:
  /// Takes each row in turn.
  void add(std::string_view user, std::string_view item);

  Json to_json() const;
  void merge(const Json& later);
  bool is_sorted_by_item() const;

 private:
  /// Of neighbouring rows, and of those that have the same user: how many there are, and in how many the item falls as
  /// a number and as text.
  std::array<std::array<int64_t, 3>, 2> neighbours_{};
  std::string user_;
  std::string item_;
};

}  // namespace bivy::models::retrieval
