#include "models/retrieval/ordering.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/text.h"
#include "data/table/text_stream.h"
#include "features/read_cell.h"
#include "features/spelling.h"
#include "features/verdict.h"

namespace bivy::models::retrieval {

std::vector<features::Readings> TimeEvidence::read(const data::Chunk& chunk, const std::string& column) {
  std::vector<features::Readings> times(chunk.rows(), features::kUnreadable);
  features::column_shaped(chunk, column, features::Column::Shape::Scalars)
      .for_each_cell([&](const features::Cell& cell) {
        const auto holds = [&] { return data::as_utf8(features::holds(cell.place(), column, cell.text)); };
        const auto note_if = [&](bool is_shown, Finding finding) {
          if (is_shown && first_[finding].empty()) first_[finding] = holds();
        };
        const features::NumberText number = features::parse_number(cell.text, cell.typed);
        const bool is_number = features::readable(number.readings) && number.unit.empty();
        const features::Readings time = is_number ? number.readings : features::parse_date(cell.text).readings;
        if (!features::readable(time)) return;
        note_if(true, is_number ? Number : Date);
        note_if(std::isnan(time[0]), LacksFirst);
        note_if(std::isnan(time[1]), LacksSecond);
        note_if(time[0] != time[1], ReadingsDiffer);
        times[cell.row] = time;
      });
  return times;
}

std::string TimeEvidence::fault_in(const data::Chunk& chunk, const std::string& column, int64_t row) {
  std::string fault;
  features::Column(chunk.slice(row, 1), column).for_each_cell([&](const features::Cell& cell) {
    fault = features::holds(chunk.place(row), column, cell.text);
  });
  return fault + ", not a date or a number. Fix the cell, or skip such rows with --bad-rows FILE.";
}

Json TimeEvidence::to_json() const { return first_; }

void TimeEvidence::merge(const Json& later) {
  for (size_t i = 0; i < first_.size(); ++i) {
    if (first_[i].empty()) first_[i] = later.at(i);
  }
}

size_t TimeEvidence::reading(const std::string& column, const features::ColumnSettings& given) const {
  const auto shows = [&](size_t finding) { return !first_[finding].empty(); };
  for (const auto& [one, other] : {std::pair(Number, Date), {LacksFirst, LacksSecond}}) {
    if (shows(one) && shows(other)) {
      throw InputError("{}, and {}. Write all the times in one way.", first_[one], first_[other]);
    }
  }
  if (shows(LacksFirst) || shows(LacksSecond)) return shows(LacksFirst) ? 1 : 0;
  if (shows(Number)) return static_cast<size_t>(given.decimal.value_or(features::Decimal::Point));
  if (given.date_order || !shows(ReadingsDiffer))
    return static_cast<size_t>(given.date_order.value_or(features::DateOrder{}));
  throw InputError("{}, and no row shows whether the day or the month comes first. Pass {}, or month-first.",
                   first_[ReadingsDiffer], features::set_option(column, "date_order", "day-first"));
}

void SortingEvidence::add(std::string_view user, std::string_view item) {
  const auto count = [&](std::array<int64_t, 3>& counts) {
    ++counts[0];
    counts[1] += id_less(item, item_) ? 1 : 0;
    counts[2] += item < item_ ? 1 : 0;
  };
  if (!user_.empty()) count(neighbours_[0]);
  if (user == user_) count(neighbours_[1]);
  user_ = user;
  item_ = item;
}

Json SortingEvidence::to_json() const { return neighbours_; }

void SortingEvidence::merge(const Json& later) {
  for (size_t sort = 0; sort < neighbours_.size(); ++sort) {
    for (size_t i = 0; i < neighbours_[sort].size(); ++i) neighbours_[sort][i] += later.at(sort).at(i).get<int64_t>();
  }
}

bool SortingEvidence::is_sorted_by_item() const {
  constexpr int64_t kTooManyForChance = 100;
  return std::ranges::any_of(neighbours_, [](const std::array<int64_t, 3>& counts) {
    return counts[0] >= kTooManyForChance && std::min(counts[1], counts[2]) == 0;
  });
}

}  // namespace bivy::models::retrieval
