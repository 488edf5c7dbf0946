#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/civil_time.h>
#include <fmt/format.h>

#include <algorithm>

#include "features/readings.h"

namespace bivy::features {
namespace {

constexpr absl::CivilSecond kEpoch(1970, 1, 1, 0, 0, 0);
constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                      "may",       "june",     "july",     "august",
                                                      "september", "october",  "november", "december"};

/// A run of digits, or the name of a month.
struct Field {
  int value = 0;
  size_t digits = 0;
  bool named = false;

  bool is_short() const { return digits == 1 || digits == 2; }
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  bool take(std::string_view word) {
    if (!absl::StartsWithIgnoreCase(rest_, word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  /// The next character if it is one of `choices`, else 0.
  char take_one_of(std::string_view choices) {
    if (done() || choices.find(rest_[0]) == std::string_view::npos) return 0;
    const char taken = rest_[0];
    rest_.remove_prefix(1);
    return taken;
  }

  Field digits(size_t most) {
    Field field;
    for (; field.digits < most && !done() && absl::ascii_isdigit(rest_[0]); ++field.digits, rest_.remove_prefix(1)) {
      field.value = field.value * 10 + (rest_[0] - '0');
    }
    return field;
  }

  Field digits_or_month() {
    if (done() || !absl::ascii_isalpha(rest_[0])) return digits(8);
    for (int month = 1; const std::string_view name : kMonths) {
      if (take(name) || take(name.substr(0, 3))) return {.value = month, .named = true};
      ++month;
    }
    return {};
  }

 private:
  std::string_view rest_;
};

double midnight(int year, int month, int day) {
  const absl::CivilSecond date(year, month, day);
  return date.month() == month && date.day() == day ? static_cast<double>(date - kEpoch) : kNoValue;
}

DateText either_way(double seconds) { return {.readings = {seconds, seconds}}; }

DateText read_day(Scanner& in) {
  const Field first = in.digits_or_month();
  if (first.digits == 8) return either_way(midnight(first.value / 10000, first.value / 100 % 100, first.value % 100));
  const char separator = in.take_one_of("-/. ");
  const Field second = in.digits_or_month();
  if (separator == 0 || !(second.is_short() || second.named)) return {};
  if (first.named) in.take(",");
  if (!in.take({&separator, 1}) || (separator == ' ' && !first.named && !second.named)) return {};
  const Field third = in.digits(4);
  if (first.digits == 4)
    return third.is_short() ? either_way(midnight(first.value, second.value, third.value)) : DateText();

  // With dots or dashes and no month's name, two-digit years would look like version numbers and codes.
  const bool named = first.named || second.named;
  const bool short_year = third.digits == 2 && (separator == '/' || named);
  if (third.digits != 4 && !short_year) return {};
  const int year = short_year ? third.value + (third.value < 69 ? 2000 : 1900) : third.value;
  if (first.named && second.is_short()) return either_way(midnight(year, first.value, second.value));
  if (!first.is_short()) return {};
  if (second.named) return either_way(midnight(year, second.value, first.value));
  return {{midnight(year, second.value, first.value), midnight(year, first.value, second.value)}, short_year};
}

/// Seconds ahead of UTC.
double read_zone(Scanner& in) {
  if (in.take("z")) return 0;
  if (!in.take("utc")) in.take("gmt");
  const char sign = in.take_one_of("+-");
  if (sign == 0) return 0;
  const Field hours = in.digits(2);
  const bool colon = in.take(":");
  const Field minutes = in.digits(2);
  if (hours.digits != 2 || hours.value > 23 || minutes.value > 59) return kNoValue;
  if (minutes.digits != 2 && (colon || minutes.digits != 0)) return kNoValue;
  return (sign == '-' ? -60 : 60) * (hours.value * 60 + minutes.value);
}

double read_seconds(Scanner& in) {
  if (!in.take(":")) return 0;
  const Field whole = in.digits(2);
  if (whole.digits != 2 || whole.value > 60) return kNoValue;
  if (in.take_one_of(".,") == 0) return whole.value;
  const Field fraction = in.digits(9);
  return whole.value + fraction.value / std::pow(10.0, static_cast<double>(fraction.digits));
}

/// Seconds from the day's midnight in UTC.
double read_time(Scanner& in) {
  in.take(",");
  if (in.take_one_of("Tt ") == 0) return kNoValue;
  Field hour = in.digits(2);
  const Field minute = in.take(":") ? in.digits(2) : Field();
  if (hour.digits == 0 || hour.value > 23 || minute.digits != 2 || minute.value > 59) return kNoValue;
  const double seconds = read_seconds(in);
  in.take(" ");
  if (const bool afternoon = in.take("pm"); afternoon || in.take("am")) {
    if (hour.value > 12) return kNoValue;
    hour.value = hour.value % 12 + (afternoon ? 12 : 0);
    in.take(" ");
  }
  const double zone = read_zone(in);
  return in.done() ? hour.value * 3600 + minute.value * 60 - zone + seconds : kNoValue;
}

}  // namespace

DateText parse_date(std::string_view text) {
  Scanner in(text);
  DateText date = read_day(in);
  if (!readable(date.readings) || in.done()) return date;
  const double time = read_time(in);
  for (double& reading : date.readings) reading += time;
  return date;
}

CivilTime civil_time(double seconds) {
  const absl::CivilSecond time = kEpoch + static_cast<int64_t>(std::floor(seconds));
  const int weekday = static_cast<int>(absl::GetWeekday(time)) + 1;
  return {static_cast<int>(time.year()), time.month(), time.day(), weekday, time.hour(), time.minute(), time.second()};
}

std::string iso_date(double seconds, bool with_time) {
  const CivilTime time = civil_time(seconds);
  const std::string day = fmt::format("{:04}-{:02}-{:02}", time.year, time.month, time.day);
  return with_time ? fmt::format("{}T{:02}:{:02}:{:02}", day, time.hour, time.minute, time.second) : day;
}

}  // namespace bivy::features
