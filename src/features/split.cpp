#include "features/split.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "base/text.h"
#include "features/folding.h"
#include "features/read_cell.h"
#include "features/resemblance.h"
#include "features/spelling.h"
#include "features/verdict.h"

namespace bivy::features {
namespace {

/// A row without a time is in no period.
bool is_in(const Period& period, const Cell& cell) {
  const Readings readings =
      period.has_dates ? parse_date(cell.text).readings : parse_number(cell.text, cell.typed).readings;
  return readings.at(period.reading) >= period.from;
}

}  // namespace

Period Period::latest(const Profile& profile, const Settings& settings, double share) {
  const ColumnProfile& column = *profile.column(settings.time);
  Period period{.column = column.name, .has_dates = !looks_like_numbers(column)};
  const Verdict verdict = Judge(profile, settings).judge(column, period.has_dates ? kDate : kNumber);
  if (period.has_dates && !looks_like_dates(column)) {
    throw InputError("--valid-time: column {} holds neither dates nor numbers. Name one that does.",
                     quote(column.name));
  }
  if (!verdict.problem.empty()) throw InputError("{}", verdict.problem);
  const ColumnSettings given = settings.of(column.name);
  period.reading = period.has_dates
                       ? static_cast<size_t>(chosen(column.dates, given.date_order).value_or(DateOrder::DayFirst))
                       : static_cast<size_t>(chosen(column.numbers, given.decimal).value_or(Decimal::Point));

  constexpr int64_t kIntervals = 2000;
  const std::vector<double> times =
      verdict.values.moments().count > 0 ? verdict.values.quantiles(kIntervals) : std::vector<double>();
  std::optional<double> least_miss;
  for (size_t i = 1; i < times.size(); ++i) {
    const double miss = std::abs(1 - (static_cast<double>(i) / kIntervals) - share);
    if (times[i] > times[i - 1] && miss < least_miss.value_or(2))
      std::tie(least_miss, period.from) = std::pair(miss, times[i]);
  }
  if (!least_miss) {
    throw InputError("--valid-time: no row of column {} is later than another. Name another column.",
                     quote(column.name));
  }
  return period;
}

std::string Period::start() const {
  constexpr double kDay = 86'400;
  return has_dates ? iso_date(std::ceil(from), std::fmod(from, kDay) != 0) : fmt::format("{:.10g}", from);
}

uint64_t Split::hash_of(std::string_view value) {
  std::string scratch;
  const std::string_view folded = loosest(value, scratch);
  return XXH3_64bits(folded.data(), folded.size());
}

std::vector<uint64_t> Split::keys_of(const data::Chunk& chunk, const TensorMap& encoded, int64_t first_row) const {
  std::vector<uint64_t> keys(chunk.rows());
  if (period) {
    column_shaped(chunk, period->column, Column::Shape::Scalars)
        .map_cells([&](const Cell& cell) -> uint64_t { return is_in(*period, cell) ? kInPeriod : 0; },
                   [&](int64_t row, uint64_t key) { keys[row] = key; });
    return keys;
  }
  for (int64_t row = 0; row < chunk.rows() && !by_contents; ++row) keys[row] = first_row + row;
  for (const auto& [name, tensor] : encoded) {
    if (!by_contents || name.starts_with("label/") || name == "label" || name.ends_with("/label") || name == "weight")
      continue;
    const size_t size = tensor.bytes().size() / keys.size();
    const std::byte* bytes = tensor.bytes().data();
    for (size_t row = 0; row < keys.size(); ++row)
      keys[row] = XXH3_64bits_withSeed(bytes + (row * size), size, keys[row]);
  }
  if (!group.empty()) {
    const auto key_of = [&](const Cell& cell) -> std::optional<uint64_t> {
      const uint64_t hash = hash_of(cell.text);
      if (is_missing(cell.text) || std::ranges::binary_search(ungrouped, hash)) return std::nullopt;
      return hash;
    };
    column_shaped(chunk, group, Column::Shape::Scalars)
        .map_cells(key_of, [&](int64_t row, std::optional<uint64_t> key) {
          if (key) keys[row] = *key;
        });
  }
  const uint64_t stream = named_stream(seed, "holdout");
  for (uint64_t& key : keys) key = random_bits(stream, key) >> static_cast<unsigned>(64 - bits);
  return keys;
}

bool Split::holds_out(uint64_t key) const { return std::ranges::binary_search(held_out, key); }

}  // namespace bivy::features
