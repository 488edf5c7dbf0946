#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "features/objective.h"
#include "features/time_zone.h"

namespace bivy::features {

/// The name of a ColumnKind. These are the ones that the scan, the label or the settings' keys have to know of.
using Kind = std::string_view;
inline constexpr Kind kNumber = "number";
inline constexpr Kind kCategory = "category";
inline constexpr Kind kDate = "date";
inline constexpr Kind kVector = "vector";
inline constexpr Kind kBag = "bag";
/// In place of a kind: the column is left out.
inline constexpr Kind kIgnore = "ignore";

enum class Fill : uint8_t { Mean, Median, Constant };
enum class Scale : uint8_t { Standard, MinMax, Quantile, None };
enum class Encoding : uint8_t { Embedding, OneHot, Hash, Keyed };
enum class Decimal : uint8_t { Point, Comma };
enum class DateOrder : uint8_t { DayFirst, MonthFirst };
/// What a number without the sign means, in a column of percentages.
enum class PlainNumber : uint8_t { Percent, Fraction };
enum class Mismatch : uint8_t { Stop, Allow };

// How job files and saved models spell each value, in the order of its enum.
inline constexpr std::array<std::string_view, 4> kScaleNames = {"standard", "minmax", "quantile", "none"};
inline constexpr std::array<std::string_view, 4> kEncodingNames = {"embedding", "onehot", "hash", "keyed"};
inline constexpr std::array<std::string_view, 2> kDecimalNames = {"point", "comma"};
inline constexpr std::array<std::string_view, 2> kDateOrderNames = {"day-first", "month-first"};
inline constexpr std::array<std::string_view, 2> kPlainNumberNames = {"percent", "fraction"};
inline constexpr std::array<std::string_view, 2> kMismatchNames = {"stop", "allow"};

/// What the user said about one column. Whatever is unset is inferred.
struct ColumnSettings {
  /// As given, or as implied by a key that only one kind has.
  std::optional<Kind> kind;
  std::optional<Fill> missing;
  /// For Fill::Constant. A date is in seconds since 1970.
  double constant = 0;
  std::optional<Scale> scale;
  std::optional<Encoding> encoding;
  std::optional<int64_t> min_count;
  std::optional<int64_t> max_vocabulary;
  std::optional<int64_t> buckets;
  /// For Encoding::Keyed, which they imply.
  std::optional<int64_t> admit_after;
  std::optional<int64_t> evict_after;
  std::optional<int64_t> max_megabytes;
  std::optional<Decimal> decimal;
  std::optional<DateOrder> date_order;
  std::optional<TimeZone> time_zone;
  std::optional<PlainNumber> plain_number;
  std::optional<Mismatch> mismatch;
  /// No cell may be missing or negative.
  bool is_exposure = false;
};

/// The user's say in preprocessing.
struct Settings {
  /// Reads the job's `columns` table (or null). Column names are checked later, against the data.
  static Settings parse(const Json& columns, std::string label = "", std::string weight = "");

  ColumnSettings of(std::string_view column) const;
  bool is_label(std::string_view column) const;
  bool is_exposure(std::string_view column) const { return objective && objective->exposure == column; }

  std::map<std::string, ColumnSettings, std::less<>> columns;
  /// The columns that hold the target and the sample weights; empty for none.
  std::string label;
  std::string weight;
  /// Further targets.
  std::vector<std::string> extra_labels;
  /// For the labels that are amounts, with `delta` in their own units, or 0 to choose it.
  std::optional<Objective> objective;
  /// The column by which the latest rows are held out. It is profiled even if it is ignored.
  std::string time;
  /// A cell that cannot be read as its column's kind, or a missing label, is no problem: its row will be left out.
  bool skips_bad_rows = false;
};

/// The model's say in preprocessing.
struct FitOptions {
  /// The most piecewise-linear bins of one number.
  int64_t max_bins = 48;
  /// An exact value of a number gets an id of its own when it occurs this often, in a column of no more than this
  /// many different values.
  int64_t min_frequent_count = 20;
  int64_t max_frequent_values = 256;
  /// Defaults for the keys of the same names. Tables under 1,000 rows lower min_count to 2, and under 200 rows to 1.
  int64_t min_count = 3;
  int64_t max_vocabulary = 30'000;
  /// The user has listed the columns for a network, so none is left out for being a row number or an id with few rows.
  bool columns_are_chosen = false;
};

/// One key of `columns.NAME`, for the reference page.
struct ColumnKey {
  std::string_view name;
  std::string_view values;
  std::string_view help;
  /// It says how to read the column, and so may be given for a trained model too.
  bool is_for_reading = false;
};

std::span<const ColumnKey> column_keys();

/// `--set columns.age.kind=category`, ready to paste into a shell.
std::string set_option(std::string_view column, std::string_view key, std::string_view value);

}  // namespace bivy::features
