#include "features/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "features/column_kind.h"
#include "features/readings.h"

namespace bivy::features {
namespace {

constexpr int64_t kMostIdsAsked = 100'000'000;

std::vector<Kind> kind_names() {
  std::vector<Kind> names;
  for (const ColumnKind* kind : column_kinds()) names.push_back(kind->name());
  return names;
}

/// All but `kind`.
constexpr std::array<ColumnKey, 14> kKeys = {{
    {"missing", "mean, median or a constant", "What stands in for a missing number, date or element. Default mean."},
    {"scale", "standard, minmax, quantile or none", "How numbers, dates and vectors are scaled. Default standard."},
    {"encoding", "embedding, onehot, hash or keyed",
     "How a category reaches the model. By default it is embedded, and values beyond max_vocabulary are hashed. With "
     "keyed, its table or a bag's grows a row for each value that training meets."},
    {"min_count", "a whole number",
     "A category value seen less often counts as rare. Default 3, less in small tables."},
    {"max_vocabulary", "a whole number",
     "The most category values with an id of their own. Default 30,000, or 0 with encoding hash."},
    {"buckets", "a whole number",
     "How many ids the hashed values of a category or a bag share. The default follows the data."},
    {"admit_after", "a whole number", "A keyed table gives a value a row once it has been seen this often. Default 1."},
    {"evict_after", "a whole number", "A keyed table forgets a value that has not been seen for this many steps."},
    {"max_megabytes", "a whole number",
     "The memory of a keyed table, over all servers. Beyond it, the values that were seen longest ago are forgotten."},
    {"decimal", "point or comma", "The decimal mark of a number column that does not show it, as in 1,234.", true},
    {"date_order", "day-first or month-first", "The order in a date column that does not show it, as in 01/02/2024.",
     true},
    {"time_zone", "a name such as Europe/Paris, UTC, or an offset such as +02:00",
     "The zone of the times that show none, where others show theirs.", true},
    {"plain_number", "percent or fraction", "What a number without % means, in a column that was trained with it.",
     true},
    {"mismatch", "stop or allow",
     "What predict and evaluate do if the column is plainly not what the model was trained on. Default stop.", true},
}};

/// One `columns.NAME.KEY = VALUE`. A value from the command line may be text where a job file would have a number.
class Entry {
 public:
  Entry(std::string_view column, std::string_view key, const Json& value)
      : path_(quote(fmt::format("columns.{}.{}", column, key))),
        text_(value.is_string() ? value.get<std::string>()
                                : value.dump(-1, ' ', false, Json::error_handler_t::replace)) {}

  const std::string& path() const { return path_; }
  bool is(std::string_view text) const { return text_ == text; }

  template <typename Enum>
  Enum choice(std::span<const std::string_view> names) const {
    if (const auto name = std::ranges::find(names, text_); name != names.end()) {
      return static_cast<Enum>(name - names.begin());
    }
    refuse(fmt::format("one of {}", fmt::join(names, ", ")), {names.begin(), names.end()});
  }

  int64_t count(int64_t least) const {
    const double value = number();
    if (value >= static_cast<double>(least) && value <= kMostIdsAsked && value == std::floor(value)) {
      return static_cast<int64_t>(value);
    }
    refuse(fmt::format("a whole number from {} to {}", least, with_commas(kMostIdsAsked)));
  }

  std::pair<Fill, double> fill() const {
    if (text_ == "mean") return {Fill::Mean, 0};
    if (text_ == "median") return {Fill::Median, 0};
    if (in_range(number())) return {Fill::Constant, number()};
    if (const Readings date = parse_date(text_).readings; date[0] == date[1]) return {Fill::Constant, date[0]};
    refuse("mean, median, a number or a date such as 2024-01-31", {"median", "mean"});
  }

  TimeZone time_zone() const {
    if (std::optional<TimeZone> zone = TimeZone::named(text_)) return std::move(*zone);
    refuse("a name in this machine's time zone database, such as Europe/Paris, or UTC, or an offset such as +02:00");
  }

 private:
  double number() const {
    const NumberText parsed = parse_number(text_);
    return parsed.unit.empty() && !parsed.has_comma ? parsed.readings[0] : kNoValue;
  }

  [[noreturn]] void refuse(std::string_view wanted, const std::vector<std::string>& known = {}) const {
    throw InputError("The setting {} is {}, but must be {}.{}", path_, quote(text_), wanted,
                     did_you_mean(text_, known));
  }

  std::string path_;
  std::string text_;
};

/// Returns the kind that the key belongs to, if just one has it.
std::optional<Kind> apply(std::string_view key, const Entry& entry, ColumnSettings& settings) {
  if (key == "kind") {
    std::vector<Kind> names = kind_names();
    names.push_back(kIgnore);
    settings.kind = entry.is("text") ? kBag : names[entry.choice<size_t>(names)];
  } else if (key == "missing") {
    std::tie(settings.missing, settings.constant) = entry.fill();
  } else if (key == "scale") {
    settings.scale = entry.choice<Scale>(kScaleNames);
  } else if (key == "encoding") {
    settings.encoding = entry.choice<Encoding>(kEncodingNames);
    return kCategory;
  } else if (key == "min_count") {
    settings.min_count = entry.count(1);
    return kCategory;
  } else if (key == "max_vocabulary") {
    settings.max_vocabulary = entry.count(0);
    return kCategory;
  } else if (key == "buckets") {
    settings.buckets = entry.count(1);
    return kCategory;
  } else if (key == "admit_after") {
    settings.admit_after = entry.count(1);
    return kCategory;
  } else if (key == "evict_after") {
    settings.evict_after = entry.count(1);
    return kCategory;
  } else if (key == "max_megabytes") {
    settings.max_megabytes = entry.count(1);
    return kCategory;
  } else if (key == "decimal") {
    settings.decimal = entry.choice<Decimal>(kDecimalNames);
    return kNumber;
  } else if (key == "date_order") {
    settings.date_order = entry.choice<DateOrder>(kDateOrderNames);
    return kDate;
  } else if (key == "time_zone") {
    settings.time_zone = entry.time_zone();
    return kDate;
  } else if (key == "plain_number") {
    settings.plain_number = entry.choice<PlainNumber>(kPlainNumberNames);
    return kNumber;
  } else if (key == "mismatch") {
    settings.mismatch = entry.choice<Mismatch>(kMismatchNames);
  } else {
    std::vector<std::string> known(column_keys().size());
    std::ranges::transform(column_keys(), known.begin(), &ColumnKey::name);
    throw InputError("There is no setting {}.{} A column has the keys {}.", entry.path(), did_you_mean(key, known),
                     fmt::join(known, ", "));
  }
  return std::nullopt;
}

/// Refuses keys that are for another encoding, and gives the keyed one to a column that has keys of it.
void settle_keyed(const std::string& name, const Json& table, ColumnSettings& settings) {
  for (const char* key : {"admit_after", "evict_after", "max_megabytes"}) {
    if (!table.contains(key)) continue;
    if (!settings.encoding) settings.encoding = Encoding::Keyed;
    if (settings.encoding == Encoding::Keyed) continue;
    throw InputError("The key {} of column {} is for a keyed table. Remove it, or pass {}.", key, quote(name),
                     set_option(name, "encoding", "keyed"));
  }
  for (const char* key : {"min_count", "max_vocabulary", "buckets"}) {
    if (settings.encoding != Encoding::Keyed || !table.contains(key)) continue;
    throw InputError("Column {} is keyed, and has no use for the key {}. Use admit_after or max_megabytes.",
                     quote(name), key);
  }
}

ColumnSettings parse_column(const std::string& name, const Json& table) {
  if (!table.is_object()) {
    throw InputError("The settings of column {} need a key, as in {}.", quote(name),
                     set_option(name, "kind", "category"));
  }
  ColumnSettings settings;
  std::map<std::string, Kind> owners;
  for (const auto& [key, value] : table.items()) {
    if (const auto owner = apply(key, Entry(name, key, value), settings)) owners[key] = *owner;
  }
  settle_keyed(name, table, settings);
  for (const auto& [key, owner] : owners) {
    const bool suits_bag = key == "buckets" || (owner == kCategory && settings.encoding == Encoding::Keyed);
    if (!settings.kind) settings.kind = owner;
    if (settings.kind != owner && settings.kind != kIgnore && (settings.kind != kBag || !suits_bag)) {
      throw InputError("Column {} is set to be a {}, but its key {} is for a {}. Remove one of the two.", quote(name),
                       *settings.kind, key, owner);
    }
  }
  return settings;
}

}  // namespace

Settings Settings::parse(const Json& columns, std::string label, std::string weight) {
  if (!columns.is_null() && !columns.is_object()) {
    throw InputError("The setting columns must be a table, as in {}.", set_option("age", "kind", "category"));
  }
  Settings settings{.label = std::move(label), .weight = std::move(weight)};
  for (const auto& [name, table] : columns.items()) settings.columns[name] = parse_column(name, table);
  return settings;
}

ColumnSettings Settings::of(std::string_view column) const {
  const auto found = columns.find(column);
  return found == columns.end() ? ColumnSettings() : found->second;
}

bool Settings::is_label(std::string_view column) const {
  return !label.empty() && (column == label || std::ranges::count(extra_labels, column) > 0);
}

std::span<const ColumnKey> column_keys() {
  static const std::string kKinds = fmt::format("{} or {}", fmt::join(kind_names(), ", "), kIgnore);
  static const std::vector<ColumnKey> kAll = [] {
    std::vector<ColumnKey> keys = {{"kind", kKinds,
                                    "What the column holds; inferred by default. For the label, number means "
                                    "regression and category means classes."}};
    keys.insert(keys.end(), kKeys.begin(), kKeys.end());
    return keys;
  }();
  return kAll;
}

std::string set_option(std::string_view column, std::string_view key, std::string_view value) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (std::ranges::all_of(column, plain)) return fmt::format("--set columns.{}.{}={}", column, key, value);
  // To be pasted, the name must be whole, and escaped as in a job file and then for the shell.
  const std::string name =
      absl::StrReplaceAll(fmt::format("{:?}", column), {{R"(\\)", R"(\\)"}, {R"(\x)", R"(\u00)"}, {"'", R"('\'')"}});
  return fmt::format("--set 'columns.{}.{}={}'", name, key, value);
}

}  // namespace bivy::features
